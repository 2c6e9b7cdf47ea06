"""Failures that are explained to the user, each with its exit status."""

from __future__ import annotations

import difflib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class LabError(Exception):
    """The lab cannot go on. `fix` says what to do about it."""

    exit_status = 1

    def __init__(self, message: str, fix: str | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.fix = fix

    @property
    def with_fix(self) -> str:
        return f"{self.message}\n  fix: {self.fix}" if self.fix else self.message


class BadInput(LabError):
    """A flag, plan, workload or data file is wrong."""

    exit_status = 2


class FleetError(LabError):
    """A VM, the balancer or libvirtd broke. A fresh fleet may do better."""


class BadValue(BadInput, ValueError):
    """One value is wrong. It is a ValueError for pydantic's sake. Whoever knows where the value came from says so."""


class Interrupted(BaseException):
    """SIGINT, SIGTERM or SIGHUP arrived, and is its argument. Not an Exception, so that no retry swallows it."""

    exit_status = 130


@contextmanager
def located(where: object) -> Iterator[None]:
    """Begin the message of any bad input in the block with where it came from, such as a flag or a file's line."""
    try:
        yield
    except BadInput as error:
        raise BadInput(f"{where}: {error.message}", error.fix) from None


def nearest(word: str, choices: Iterable[str]) -> str:
    """Advice for a misspelt word: the closest choice, or all of them."""
    options = sorted(choices)
    close = difflib.get_close_matches(word.lower(), options, n=1, cutoff=0.5)
    return f"did you mean '{close[0]}'?" if close else f"choose from: {', '.join(options)}"
