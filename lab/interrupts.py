"""Turn the signals that end a program into one exception, which cannot cut a clean-up short."""

import signal
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from types import FrameType
from typing import Any, Self

from lab.errors import Interrupted


@dataclass
class _State:
    shields: int = 0
    # The first signal that arrived.
    pending: int | None = None
    raised: bool = False


_state = _State()


def _raise_if_due() -> None:
    if _state.pending and not _state.shields and not _state.raised:
        _state.raised = True
        raise Interrupted(_state.pending)


def _on_signal(number: int, _frame: FrameType | None) -> None:
    _state.pending = _state.pending or number
    _raise_if_due()


def install() -> None:
    """The first signal raises Interrupted; later ones are ignored."""
    signal.signal(signal.SIGINT, _on_signal)
    signal.signal(signal.SIGTERM, _on_signal)
    # nohup ignores SIGHUP on purpose, and Windows has none.
    if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        signal.signal(signal.SIGHUP, _on_signal)


@contextmanager
def shielded() -> Iterator[None]:
    """Hold an interrupt back until the block has ended."""
    _state.shields += 1
    try:
        yield
    finally:
        _state.shields -= 1
    _raise_if_due()


class Cleanup(ExitStack):
    """An ExitStack that unwinds to the end even if an interrupt arrives meanwhile."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *details: Any) -> None:
        with shielded():
            super().__exit__(*details)
