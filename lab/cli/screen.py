"""Show a lesson's slides: one screen of 80x24 at a time on a terminal, straight through anywhere else."""

import contextlib
import os
import select
import sys
import textwrap
import time
from collections.abc import Iterator, Sequence

from rich.console import Group
from rich.live import Live
from rich.text import Text

from lab.cli.console import out
from lab.cli.output import printable
from lab.errors import Interrupted
from lab.lessons.slides import Slide

WIDTH = 78
BACK = "back"
# Left, Up, PageUp and Backspace, as terminals send them and as Windows does.
_BACK_KEYS = ("\x1b[D", "\x1bOD", "\x1b[A", "\x1bOA", "\x1b[5~", "\x7f", "\b", "\xe0K", "\xe0H", "\xe0I")


def layout(slide: Slide, banner: str) -> list[tuple[str, str]]:
    """Lay a slide out as lines, each with its style. A blank line follows each part."""
    parts = [
        (textwrap.wrap(banner, WIDTH), "reverse"),
        ([slide.title], "bold"),
        (slide.picture, "cyan"),
        (textwrap.wrap(slide.text, WIDTH), ""),
        (textwrap.wrap(f"Predict: {slide.predict}", WIDTH) if slide.predict else [], "bold yellow"),
    ]
    styled = []
    for lines, style in parts:
        if lines:
            styled += [(printable(line), style) for line in (*lines, "")]
    return styled


def _styled(lines: list[tuple[str, str]]) -> Group:
    return Group(*(Text(line, style, no_wrap=True) for line, style in lines))


def is_interactive() -> bool:
    return sys.stdin.isatty() and sys.stdout.isatty()


def read_key(timeout_s: float | None) -> str | None:
    """Wait for a key, and return it in lower case, or BACK. Return None if the time runs out."""
    if sys.platform == "win32":
        import msvcrt

        deadline = time.monotonic() + (float("inf") if timeout_s is None else timeout_s)
        while not msvcrt.kbhit():
            if time.monotonic() > deadline:
                return None
            time.sleep(0.05)
        pressed = msvcrt.getwch()
        # Windows sends an arrow or a paging key as two characters.
        if pressed == "\xe0":
            pressed += msvcrt.getwch()
    elif select.select([sys.stdin], [], [], timeout_s)[0]:
        pressed = os.read(sys.stdin.fileno(), 64).decode(errors="replace")
    else:
        return None
    if not pressed:
        raise Interrupted
    return BACK if pressed.startswith(_BACK_KEYS) else pressed[0].lower()


@contextlib.contextmanager
def _single_keys() -> Iterator[None]:
    """Have the terminal deliver each key at once, without waiting for Enter."""
    if sys.platform == "win32":
        yield
        return
    import termios
    import tty

    before = termios.tcgetattr(sys.stdin)
    tty.setcbreak(sys.stdin)
    try:
        yield
    finally:
        with contextlib.suppress(termios.error):
            termios.tcsetattr(sys.stdin, termios.TCSAFLUSH, before)


class Screen:
    """Draws slides and waits for keys. Without a terminal `live` is None, and the slides are only printed."""

    def __init__(self, banner: str, live: Live | None) -> None:
        self.banner = banner
        self.live = live
        self.last: Slide | None = None
        self._frames = 0
        # The viewer can go back to these slides, which are those that waited for a key.
        self._earlier: list[Slide] = []

    def _draw(self, slide: Slide, hint: str = "") -> None:
        lines = layout(slide, self.banner)
        if self.live is None:
            # Print every still slide, but of a moving picture only a frame every second or two.
            self._frames = 0 if slide.seconds is None else self._frames + 1
            if slide.seconds is None or self._frames % (2 if slide.seconds >= 1 else 10) == 1:
                print("\n".join(line for line, _ in lines), "-" * WIDTH, sep="\n", flush=True)
            return
        if hint:
            lines.append((hint, "dim"))
        self.live.update(_styled(lines), refresh=True)

    def _key(self, timeout_s: float | None) -> str | None:
        key = read_key(timeout_s) if self.live else None
        if key == "q":
            raise Quit
        return key

    def _wait(self, slide: Slide, *, is_last: bool, steps_back: int = 0) -> None:
        """Show a slide until a key is pressed. The viewer may page back through earlier ones, which undoes nothing."""
        slides = [*self._earlier, slide]
        place = max(0, len(slides) - 1 - steps_back)
        while place < len(slides):
            at_the_end = is_last and place == len(slides) - 1
            hint = "The end. Press a key to leave" if at_the_end else "Press a key to go on, q to quit"
            self._draw(slides[place], f"{hint}, or Left to go back." if place else f"{hint}.")
            try:
                place = max(0, place - 1) if self._key(None) == BACK else place + 1
            except Quit:
                # At the end q is a key like any other, so that the lesson's result is not lost.
                if not is_last:
                    raise
                break
        self._earlier.append(slide)
        self.last = slide if is_last else None

    def ask(self, slide: Slide, keys: str) -> str | None:
        """Wait for one of the keys, and return it. Return None if there is no terminal to press it on."""
        while self.live:
            self._draw(slide, f"Press one of: {' '.join(keys)}")
            if (key := self._key(None)) in list(keys):
                return key
        return None

    def show_leaving_keys(self, slide: Slide) -> None:
        """Show a slide, but leave keys unread while its picture moves, for a lesson that reads them itself."""
        if slide.seconds is None:
            self._wait(slide, is_last=not slide.predict)
        else:
            self._draw(slide)

    def show(self, slide: Slide) -> None:
        self.show_leaving_keys(slide)
        # Read any key that was pressed meanwhile, so that q quits and another key does not skip the next slide.
        if slide.seconds is not None:
            self._key(0)

    def replay(self, slides: Sequence[Slide]) -> None:
        """Play a recorded lesson at its own pace."""
        for slide in slides[:-1]:
            if slide.seconds is None:
                self._wait(slide, is_last=False)
                continue
            self._draw(slide, "Press space to pause, or q to quit.")
            if (key := self._key(slide.seconds)) in (" ", BACK):
                self._wait(slide, is_last=False, steps_back=int(key == BACK))
        self._wait(slides[-1].model_copy(update={"seconds": None}), is_last=True)


class Quit(BaseException):
    """The viewer pressed q."""


@contextlib.contextmanager
def screen(banner: str = "") -> Iterator[Screen]:
    if not is_interactive():
        yield Screen(banner, None)
        return
    live = Live(Text(), console=out, screen=True, auto_refresh=False, redirect_stdout=False, redirect_stderr=False)
    display = Screen(banner, live)
    with contextlib.suppress(Quit), _single_keys():
        live.start()
        try:
            yield display
        finally:
            with contextlib.suppress(OSError):
                live.stop()
    # Print the last slide again, because the terminal has cleared it and the class may still be talking about it.
    if display.last:
        out.print(_styled(layout(display.last, banner)))
