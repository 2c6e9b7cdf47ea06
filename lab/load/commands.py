"""Command lines that were saved along with a tool's output. They say what the output leaves out."""

import re
from dataclasses import dataclass

_COMMAND = {
    tool: re.compile(rf"(?<![\w-]){name} ((?:-|['\"]?https?://)[^\n]{{0,2000}})")
    for tool, name in (("ab", "ab"), ("siege", "siege"), ("wrk", "wrk2?"))
}
_USERS = re.compile(r"(?:^| )(?:-[bqvij]*c ?|--concurrent[= ])([1-9]\d{0,6})\b")
_RATE = re.compile(r"(?:^| )(?:-[LUB]*R ?|--rate[= ])(?:(\d{1,12})([kKmM]?)\b)?")
_URL = re.compile(r"https?://[^\s'\";]+")
# What makes it another load: wrk's script; siege's file of URLs, and its delay.
_VARIANT = {
    "wrk": re.compile(r"(?:^| )(?:-s ?|--script[= ])(?:\S*/)?([\w.-]+)"),
    "siege": re.compile(r"(?:^| )(?:(?:-f ?|--file[= ])(?:\S*/)?([\w.-]+)|(?:-d ?|--delay[= ])(?=[0.]*[1-9])([\d.]+))"),
}
_SI = {"": 1, "k": 1e3, "m": 1e6}
# A tool's own figure can pass what it was asked for, by rounding and at the end of a run.
_SLACK = 1.1


@dataclass(frozen=True)
class Typed:
    url: str | None = None
    variant: tuple[str, ...] = ()
    users: int | None = None
    # Infinite if the command takes it from a variable.
    rate: float | None = None

    def limits(self, rps: float | None) -> bool:
        return self.rate is not None and (rps or 0) <= self.rate * _SLACK

    def allows(self, mean_concurrency: float | None) -> bool:
        return self.users is not None and (mean_concurrency or 0) <= self.users * _SLACK


def _read(tool: str, words: str) -> Typed:
    url, users, rate = _URL.search(words), _USERS.search(words), _RATE.search(words)
    variants = _VARIANT[tool].finditer(words) if tool in _VARIANT else ()
    return Typed(
        # A loop's variable does not say which URL it was.
        url=url[0] if url and "$" not in url[0] else None,
        variant=tuple(one[1] or f"delay {one[2]}" for one in variants),
        users=int(users[1]) if users else None,
        rate=None if not rate else int(rate[1]) * _SI[rate[2].lower()] if rate[1] else float("inf"),
    )


def typed(tool: str, text: str) -> list[Typed]:
    """That tool's different command lines in the text."""
    return list(dict.fromkeys(_read(tool, words) for words in _COMMAND[tool].findall(text.replace("\\\n", " "))))
