"""Find the runs of ab, siege and wrk in text, be it fresh from the tool or pasted into a mail years ago.

Each tool prints its lines in a fixed order. A line that does not come later in that order than the one
before it therefore starts a new run, whether or not the banner was kept.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from lab.load import pasted
from lab.load.lines import MS_PER, PATTERNS
from lab.load.pasted import plain
from lab.load.reading import Reading

_PERCENTILES = ("p50", "p90", "p99")
# An absent line of these counts as no errors, so one that is there but unreadable must not pass for absent.
_ERROR_COUNTS = {"write_errors", "non_2xx", "failed"}
_PREAMBLE = {"banner", "start", "error"}
# The figures by which a tool's replies are checked.
_CHECKED = {"length", "kept_alive", "successful", "megabytes"}
# wrk2 prints what wrk does, and these. It cannot run without -R.
_WRK2 = re.compile(r"Thread calibration: mean lat|Latency Distribution \(HdrHistogram|Req/Sec -?nan|\[Buckets = ")
_SIDE_BY_SIDE = re.compile(r"(?:Requests per second|Requests/sec|Transaction rate): \d[^|\n]{0,60}\| \d")
_THREADS = re.compile(r"(\d{1,6} threads) and \d")
RATE_WAS_SET = "the rate was set beforehand, as by wrk2's -R, so it does not measure speed"


@dataclass
class SavedRun:
    """A reading, with what the text round it says of the load."""

    reading: Reading
    # A whole URL, or as much of one as is known.
    url: str | None = None
    # What else makes it another load than a run with the same URL and concurrency.
    variant: list[str] = field(default_factory=list)
    # Its table has a column for each of several runs.
    side_by_side: bool = False


@dataclass
class _Printout:
    """The lines that one run of a tool printed."""

    tool: str
    position: int
    # Where its last line starts.
    end: int = 0
    rank: int = -1
    lines: dict[str, tuple[str, ...]] = field(default_factory=dict)
    unreadable: set[str] = field(default_factory=set)

    def number(self, name: str) -> float | None:
        return float(self.lines[name][0].replace(",", ".")) if name in self.lines else None

    def text(self, name: str) -> str:
        return next(iter(self.lines.get(name, ())), "")

    def count(self, name: str) -> int | None:
        return int(self.lines[name][0]) if name in self.lines else None

    def ms(self, name: str) -> float | None:
        if name not in self.lines:
            return None
        value, unit = self.lines[name][-2:]
        return round(float(value) * MS_PER[unit], 6)

    def reading(self, *, whole: bool = False) -> Reading:
        """If the summary is `whole`, a line that is not there means none of what it would count."""
        complaints = [self.lines["error"][0]] if "error" in self.lines else []
        if self.unreadable:
            complaints.append("it reports errors, whose number cannot be read")
        return Reading(
            self.tool,
            rps=self.number("rps") or None,
            complete=self.count("complete"),
            failed=self.count("failed"),
            non_2xx=self.count("non_2xx") or (0 if whole and "non_2xx" not in self.unreadable else None),
            seconds=self.number("seconds"),
            fields={name: self.number(name) or 0 for name in self.lines.keys() & _CHECKED},
            complaints=complaints,
        )


def _ab(printout: _Printout) -> Reading | None:
    lines = printout.lines
    labelled_rate = "rps" in lines and bool(lines["rps"][1])
    summary = lines.keys() - _PREAMBLE - {"host", "port"}
    if not (labelled_rate or lines.keys() & {"start", "error", "gave_up"} or len(summary) >= 3):
        return None
    whole = "transferred" in lines or ("failed" in lines and "rps" in lines)
    reading = printout.reading(whole=whole)
    reading.complete = printout.count("complete" if "complete" in lines else "gave_up")
    reading.concurrency = reading.clients = printout.count("concurrency")
    reading.p50_ms, reading.p90_ms, reading.p99_ms = map(printout.number, _PERCENTILES)
    reading.keep_alive = "kept_alive" in lines if whole else None
    if printout.count("write_errors"):
        reading.complaints.append(f"{printout.count('write_errors')} write errors")
    return reading


def _siege(printout: _Printout) -> Reading | None:
    if not (printout.lines.keys() & {"start", "clients", "error", "rps"} or len(printout.lines) >= 3):
        return None
    reading = printout.reading()
    reading.concurrency = printout.number("concurrency")
    reading.clients = printout.count("clients")
    successful = printout.count("successful")
    if successful is not None and reading.complete is not None and successful < reading.complete:
        reading.complaints.append(f"{reading.complete - successful} replies were not 2xx or 3xx")
    return reading


def _wrk(printout: _Printout) -> Reading | None:
    lines = printout.lines
    # Other tools print "Requests/sec" too.
    if not lines.keys() & {"start", "concurrency", "complete", "error"}:
        return None
    whole = "complete" in lines and "rps" in lines
    reading = printout.reading(whole=whole)
    if "failed" in lines or (whole and "failed" not in printout.unreadable):
        reading.failed = sum(map(int, lines.get("failed", ())))
    reading.concurrency = reading.clients = printout.count("concurrency")
    reading.seconds = (printout.ms("complete") or 0) / 1000 or None
    reading.p50_ms, reading.p90_ms, reading.p99_ms = map(printout.ms, _PERCENTILES)
    return reading


_READERS: dict[str, Callable[[_Printout], Reading | None]] = {"ab": _ab, "siege": _siege, "wrk": _wrk}


def _starts_anew(current: _Printout, rank: int, name: str) -> bool:
    in_summary = bool(current.lines.keys() - _PREAMBLE)
    if name == "gave_up" or (name == "error" and current.tool == "ab"):
        return in_summary
    return rank <= current.rank or (name == "error" and current.tool == "wrk")


def _find(text: str, only: str | None = None) -> list[_Printout]:
    matches = sorted(
        (match.start(), tool, rank, name, match.groups(""))
        for tool, rank, name, pattern in PATTERNS
        if only in (None, tool)
        for match in pattern.finditer(text)
    )
    runs: list[_Printout] = []
    open_runs: dict[str, _Printout] = {}
    for position, tool, rank, name, groups in matches:
        current = open_runs.get(tool)
        if name in _PERCENTILES:
            # A bare "50% 12" means something only where that tool prints its table.
            in_place = current and ("table" in current.lines if tool == "ab" else "complete" not in current.lines)
            if current and in_place:
                current.lines.setdefault(name, groups)
            continue
        if name in _ERROR_COUNTS and not groups[0]:
            if current and "rps" not in current.lines:
                current.unreadable.add(name)
            continue
        if current is None or _starts_anew(current, rank, name):
            current = open_runs[tool] = _Printout(tool, position)
            runs.append(current)
        current.rank = rank
        current.end = position
        current.lines.setdefault(name, groups)
    # A rate that stands alone and repeats a whole run's is a quotation of it.
    whole_rates = {printout.number("rps") for printout in runs if "complete" in printout.lines}
    return [
        printout for printout in runs if printout.lines.keys() != {"rps"} or printout.number("rps") not in whole_rates
    ]


def _url(printout: _Printout) -> str | None:
    if printout.tool != "ab":
        return printout.text("start") or None
    host, port, path = map(printout.text, ("host", "port", "path"))
    return f"//{host}:{port}{path}" if host and path.startswith("/") else path or None


def _saved(printout: _Printout, reading: Reading, above: str, own: str, typed: list[pasted.Typed]) -> SavedRun:
    # Of several command lines, none is known to be this run's.
    command = typed[0] if len(typed) == 1 else pasted.Typed()
    variant = list(command.variant) + (["with a body"] if "body" in printout.lines else [])
    if printout.tool == "wrk":
        variant += _THREADS.findall(own)[:1]
        if _WRK2.search(own if "start" in printout.lines else above + own) or any(line.has_rate for line in typed):
            reading.complaints.append(RATE_WAS_SET)
    if printout.tool == "siege" and command.allows(reading.concurrency):
        reading.clients = reading.clients or command.users
    return SavedRun(reading, _url(printout) or command.url, variant, bool(_SIDE_BY_SIDE.search(own)))


def saved_runs(saved: str) -> list[SavedRun]:
    """Every run in the text, in order."""
    text = plain(saved)
    runs = []
    start = 0
    latest: dict[str, list[pasted.Typed]] = {}
    for printout in _find(text):
        if reading := _READERS[printout.tool](printout):
            above = text[start : printout.position]
            typed = pasted.typed(printout.tool, above) or latest.get(printout.tool, [])
            own = text[printout.position : printout.end + 90]
            runs.append(_saved(printout, reading, above, own, typed))
            # One command line can stand for all the runs after it; but siege's users may have changed unseen.
            latest[printout.tool] = [replace(line, users=None) for line in typed[:10]]
            start = printout.end
    return runs


def parse(output: str, tool: str) -> list[Reading]:
    """Straight from the tool, so with no mark-up to take off. This runs between the slices, and must be quick."""
    text = "\n".join(" ".join(words) for line in pasted.COLOUR.sub(" ", output).splitlines() if (words := line.split()))
    return [reading for printout in _find(text, tool) if (reading := _READERS[tool](printout))]
