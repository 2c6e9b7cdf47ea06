"""Show a lesson's slides: one screen of 80x24 at a time on a terminal, straight through anywhere else."""

import contextlib
import os
import select
import sys
import textwrap
import time
from collections.abc import Iterator

from rich.console import Group
from rich.live import Live
from rich.text import Text

from lab.cli.console import out
from lab.cli.output import printable
from lab.errors import Interrupted
from lab.lessons.slides import Slide

WIDTH = 78


def layout(slide: Slide, banner: str) -> list[tuple[str, str]]:
    """(line, style) pairs."""
    parts = [
        (textwrap.wrap(banner, WIDTH), "reverse"),
        ([slide.title], "bold"),
        (slide.picture, "cyan"),
        (textwrap.wrap(slide.text, WIDTH), ""),
        (textwrap.wrap(f"Predict: {slide.predict}", WIDTH) if slide.predict else [], "bold yellow"),
    ]
    return [(printable(line), style) for lines, style in parts if lines for line in (*lines, "")]


def is_interactive() -> bool:
    return sys.stdin.isatty() and sys.stdout.isatty()


def read_key(timeout_s: float | None) -> str | None:
    if sys.platform == "win32":
        import msvcrt

        deadline = time.monotonic() + (timeout_s or float("inf"))
        while not msvcrt.kbhit():
            if time.monotonic() > deadline:
                return None
            time.sleep(0.05)
        return msvcrt.getwch().lower()
    if not select.select([sys.stdin], [], [], timeout_s)[0]:
        return None
    pressed = os.read(sys.stdin.fileno(), 64).decode(errors="ignore")
    if not pressed:
        raise Interrupted
    return pressed[0].lower()


@contextlib.contextmanager
def _single_keys() -> Iterator[None]:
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
    def __init__(self, banner: str, live: Live | None) -> None:
        self.banner = banner
        self.live = live
        self._frames = 0

    def show(self, slide: Slide) -> None:
        lines = layout(slide, self.banner)
        if self.live is None:
            # On paper, one frame a second or two is enough.
            self._frames = 0 if slide.seconds is None else self._frames + 1
            if slide.seconds is None or self._frames % (2 if slide.seconds >= 1 else 10) == 1:
                print("\n".join(line for line, _ in lines), "-" * WIDTH, sep="\n", flush=True)
            return
        footer = [("Press a key to go on, or q to quit.", "dim")] if slide.seconds is None else []
        self.live.update(Group(*(Text(line, style, no_wrap=True) for line, style in lines + footer)), refresh=True)
        if slide.seconds is None and read_key(None) == "q":
            raise Quit

    def replay(self, slide: Slide) -> None:
        self.show(slide)
        key = read_key(slide.seconds) if self.live and slide.seconds else None
        if key == "q" or (key == " " and read_key(None) == "q"):
            raise Quit


class Quit(BaseException):
    """The viewer pressed q."""


@contextlib.contextmanager
def screen(banner: str = "") -> Iterator[Screen]:
    if not is_interactive():
        yield Screen(banner, None)
        return
    live = Live(Text(), console=out, screen=True, auto_refresh=False, redirect_stdout=False, redirect_stderr=False)
    with contextlib.suppress(Quit), _single_keys():
        live.start()
        try:
            yield Screen(banner, live)
        finally:
            with contextlib.suppress(OSError):
                live.stop()
