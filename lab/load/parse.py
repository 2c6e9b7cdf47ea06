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
# These lines count errors. An absent one can mean that there were none, so an unreadable one must not pass for absent.
_ERROR_COUNTS = {"write_errors", "non_2xx", "failed"}
_PREAMBLE = {"banner", "start", "error"}
# These figures are kept in `Reading.fields`, for the check of a tool's replies.
_CHECKED = {"length", "kept_alive", "successful", "megabytes"}
# These lines tell wrk2 from wrk. wrk2 always runs at a set rate, so its rate is not a speed.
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
    # This is what sets the load apart from another with the same URL and concurrency, such as a script.
    variant: list[str] = field(default_factory=list)
    # Its table has a column for each of several runs.
    side_by_side: bool = False


@dataclass
class _Printout:
    """The lines that one run of a tool printed."""

    tool: str
    position: int
    # These are the offset at which its latest line starts, and that line's rank.
    end: int = 0
    rank: int = -1
    # Each line's name has the groups that its pattern captured.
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
        """Read what all the tools share. In a `whole` summary, a missing line of errors means that there were none."""
        complaints = [self.lines["error"][0]] if "error" in self.lines else []
        if self.unreadable:
            complaints.append("it reports errors, whose number cannot be read")
        non_2xx = self.count("non_2xx") or None
        if non_2xx is None and whole and "non_2xx" not in self.unreadable:
            non_2xx = 0
        return Reading(
            self.tool,
            rps=self.number("rps") or None,
            complete=self.count("complete"),
            failed=self.count("failed"),
            non_2xx=non_2xx,
            seconds=self.number("seconds"),
            fields={name: self.number(name) or 0 for name in self.lines.keys() & _CHECKED},
            complaints=complaints,
        )


def _ab(printout: _Printout) -> Reading | None:
    """Read ab's lines. Like the other readers, it returns None if they are too few to be a run."""
    lines = printout.lines
    labelled_rate = "rps" in lines and bool(lines["rps"][1])
    summary = lines.keys() - _PREAMBLE - {"host", "port"}
    if not (labelled_rate or lines.keys() & {"start", "error", "gave_up"} or len(summary) >= 3):
        return None
    whole = "transferred" in lines or ("failed" in lines and "rps" in lines)
    reading = printout.reading(whole=whole)
    reading.complete = printout.count("complete" if "complete" in lines else "gave_up")
    reading.clients = printout.count("concurrency")
    reading.concurrency = reading.clients
    reading.p50_ms, reading.p90_ms, reading.p99_ms = map(printout.number, _PERCENTILES)
    if whole:
        reading.keep_alive = "kept_alive" in lines
    if write_errors := printout.count("write_errors"):
        reading.complaints.append(f"{write_errors} write errors")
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
    reading.clients = printout.count("concurrency")
    reading.concurrency = reading.clients
    reading.seconds = (printout.ms("complete") or 0) / 1000 or None
    reading.p50_ms, reading.p90_ms, reading.p99_ms = map(printout.ms, _PERCENTILES)
    return reading


_READERS: dict[str, Callable[[_Printout], Reading | None]] = {"ab": _ab, "siege": _siege, "wrk": _wrk}


def _starts_anew(current: _Printout, rank: int, name: str) -> bool:
    """Whether this line belongs to the tool's next run, and not to the current one."""
    in_summary = bool(current.lines.keys() - _PREAMBLE)
    if name == "gave_up" or (name == "error" and current.tool == "ab"):
        return in_summary
    return rank <= current.rank or (name == "error" and current.tool == "wrk")


def _expects_percentiles(current: _Printout) -> bool:
    """ab prints its table under a heading, and wrk prints its own before the count of requests."""
    if current.tool == "ab":
        return "table" in current.lines
    return "complete" not in current.lines


def _find(text: str, only: str | None = None) -> list[_Printout]:
    """Group the tools' lines in the text into runs. `only` keeps to one tool."""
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
            if current and _expects_percentiles(current):
                current.lines.setdefault(name, groups)
            continue
        if name in _ERROR_COUNTS and not groups[0]:
            if current and "rps" not in current.lines:
                current.unreadable.add(name)
            continue
        if current is None or _starts_anew(current, rank, name):
            current = _Printout(tool, position)
            open_runs[tool] = current
            runs.append(current)
        current.rank = rank
        current.end = position
        current.lines.setdefault(name, groups)
    # Drop a rate that stands alone and equals a whole run's: somebody quoted it, and it is not another run.
    whole_rates = {printout.number("rps") for printout in runs if "complete" in printout.lines}
    return [
        printout for printout in runs if printout.lines.keys() != {"rps"} or printout.number("rps") not in whole_rates
    ]


def _url(printout: _Printout) -> str | None:
    if printout.tool != "ab":
        return printout.text("start") or None
    host, port, path = map(printout.text, ("host", "port", "path"))
    if host and path.startswith("/"):
        return f"//{host}:{port}{path}"
    return path or None


def _saved(printout: _Printout, reading: Reading, above: str, printed: str, typed: list[pasted.Typed]) -> SavedRun:
    """Add to a reading what its command line shows. `above` is the text between the last run and this one."""
    # If there are several command lines, none is known to be this run's.
    command = typed[0] if len(typed) == 1 else pasted.Typed()
    variant = list(command.variant)
    if "body" in printout.lines:
        variant.append("with a body")
    if printout.tool == "wrk":
        variant += _THREADS.findall(printed)[:1]
        # If the run's first line was lost, wrk2's own lines may stand above where the run seems to start.
        searched = printed if "start" in printout.lines else above + printed
        if _WRK2.search(searched) or any(line.has_rate for line in typed):
            reading.complaints.append(RATE_WAS_SET)
    if printout.tool == "siege" and command.allows(reading.concurrency):
        reading.clients = reading.clients or command.users
    return SavedRun(reading, _url(printout) or command.url, variant, bool(_SIDE_BY_SIDE.search(printed)))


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
            # `end` is where the last line starts, so 90 more characters take that line in.
            printed = text[printout.position : printout.end + 90]
            runs.append(_saved(printout, reading, above, printed, typed))
            # One command line can stand for all the runs after it; but siege's users may have changed unseen.
            latest[printout.tool] = [replace(line, users=None) for line in typed[:10]]
            start = printout.end
    return runs


def parse(output: str, tool: str) -> list[Reading]:
    """Read output that comes straight from the tool, with no mark-up. This runs between slices, and must be quick."""
    lines = pasted.COLOUR.sub(" ", output).splitlines()
    text = "\n".join(" ".join(line.split()) for line in lines if line.strip())
    return [reading for printout in _find(text, tool) if (reading := _READERS[tool](printout))]
