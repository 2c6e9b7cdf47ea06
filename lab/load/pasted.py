"""Output that was saved from a terminal, a mail or a page: its plain text, and the commands that came with it."""

import html
import re
from dataclasses import dataclass

COLOUR = re.compile(r"\x1b\[[0-9;?]{0,20}[A-Za-z]")


def plain(text: str) -> str:
    """Strip the text of colours, mark-up, quoting and runs of spaces."""
    # `ab -w` prints a table, with each label and its value in two cells. A bar keeps further cells apart.
    text = re.sub(r"(?i)\s{0,200}</td>(?:\s{0,200}<td\b[^<>]{0,400}>\s{0,200})?", " | ", text)
    # Keep a URL in angle brackets, then drop colours and tags, and decode entities of a sane length.
    text = re.sub(r"<(https?://[^<>\s]{1,2000})>", r"\1", text)
    text = re.sub(rf"{COLOUR.pattern}|</?[A-Za-z][^<>\n]{{0,200}}>", " ", text)
    text = html.unescape(re.sub(r"&#\w{9,}", " ", text))
    # Drop Markdown's escapes and emphasis, invisible characters, and the bar between a label and its value.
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
# These options change the load: wrk's script, and siege's file of URLs and its delay.
_VARIANT = {
    "wrk": re.compile(r"(?:^| )(?:-s ?|--script[= ])(?:\S*/)?([\w.-]+)"),
    "siege": re.compile(r"(?:^| )(?:(?:-f ?|--file[= ])(?:\S*/)?([\w.-]+)|(?:-d ?|--delay[= ])(?=[0.]*[1-9])([\d.]+))"),
}
# siege's mean concurrency can exceed its number of users a little, by rounding and at the end of a run.
_SLACK = 1.1


@dataclass(frozen=True)
class Typed:
    """What a command line in the text says about the load."""

    url: str | None = None
    variant: tuple[str, ...] = ()
    users: int | None = None
    # Only wrk2 takes a rate.
    has_rate: bool = False

    def allows(self, mean_concurrency: float | None) -> bool:
        """Whether this command's number of users could have given the mean concurrency that siege reported."""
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
