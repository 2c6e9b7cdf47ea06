"""Output that was saved from a terminal, a mail or a page: its plain text, and the commands that came with it."""

import html
import re
from dataclasses import dataclass

COLOUR = re.compile(r"\x1b\[[0-9;?]{0,20}[A-Za-z]")


def plain(text: str) -> str:
    """Without colours, mark-up, quoting and runs of spaces."""
    # `ab -w` prints a table, with each label and its value in two cells. A bar keeps further cells apart.
    text = re.sub(r"(?i)\s{0,200}</td>(?:\s{0,200}<td\b[^<>]{0,400}>\s{0,200})?", " | ", text)
    text = re.sub(r"<(https?://[^<>\s]{1,2000})>", r"\1", text)
    text = re.sub(rf"{COLOUR.pattern}|</?[A-Za-z][^<>\n]{{0,200}}>", " ", text)
    text = html.unescape(re.sub(r"&#\w{9,}", " ", text))
    text = re.sub(r"\\(?=[][#*_()/-])|[\ufeff\u200b`]|\*\*", "", text)
    text = re.sub(r": *\|", ":", text)
    lines = (" ".join(line.split()).lstrip(">|*#/ ") for line in text.splitlines())
    return "\n".join(filter(None, lines))


_COMMAND = {
    tool: re.compile(rf"(?<![\w-]){name} ((?:-|['\"]?https?://)[^\n]{{0,2000}})")
    for tool, name in (("ab", "ab"), ("siege", "siege"), ("wrk", "wrk2?"))
}
_USERS = re.compile(r"(?:^| )(?:-[bqvij]*c ?|--concurrent[= ])([1-9]\d{0,6})\b")
_RATE = re.compile(r"(?:^| )(?:-[LUB]*R ?|--rate[= ])")
_URL = re.compile(r"https?://[^\s'\";]+")
# What makes it another load: wrk's script; siege's file of URLs, and its delay.
_VARIANT = {
    "wrk": re.compile(r"(?:^| )(?:-s ?|--script[= ])(?:\S*/)?([\w.-]+)"),
    "siege": re.compile(r"(?:^| )(?:(?:-f ?|--file[= ])(?:\S*/)?([\w.-]+)|(?:-d ?|--delay[= ])(?=[0.]*[1-9])([\d.]+))"),
}
# A tool's own figure can pass what it was asked for, by rounding and at the end of a run.
_SLACK = 1.1


@dataclass(frozen=True)
class Typed:
    url: str | None = None
    variant: tuple[str, ...] = ()
    users: int | None = None
    # Only wrk2 takes a rate.
    has_rate: bool = False

    def allows(self, mean_concurrency: float | None) -> bool:
        return self.users is not None and (mean_concurrency or 0) <= self.users * _SLACK


def _read(tool: str, words: str) -> Typed:
    url = _URL.search(words)
    users = _USERS.search(words)
    variants = _VARIANT[tool].finditer(words) if tool in _VARIANT else ()
    return Typed(
        # A loop's variable does not say which URL it was.
        url=url[0] if url and "$" not in url[0] else None,
        variant=tuple(flag[1] or f"delay {flag[2]}" for flag in variants),
        users=int(users[1]) if users else None,
        has_rate=bool(_RATE.search(words)),
    )


def typed(tool: str, text: str) -> list[Typed]:
    """That tool's different command lines in the text."""
    return list(dict.fromkeys(_read(tool, words) for words in _COMMAND[tool].findall(text.replace("\\\n", " "))))
