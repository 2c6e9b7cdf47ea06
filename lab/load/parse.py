"""Find the runs of ab, siege and wrk in text, be it fresh from the tool or pasted into a mail years ago.

Each tool prints its lines in a fixed order. A line that does not come later in that order than the one
before it therefore starts a new run, whether or not the banner was kept.
"""

import html
import re
from collections.abc import Callable
from dataclasses import dataclass, field

from lab.load.reading import Reading

# Where line ends were lost, the next line's label follows at once.
_INT = r"(\d{1,15})(?:(?![\w]|[.,]\d)|(?=[A-Z][A-Za-z]{3}|Non-))"
_NUM = r"(\d{1,15}(?:[.,]\d{1,9})?)(?![\d]|[.,]\d)"
# Rates have two decimals. With fewer and nothing after them, the text was cut in mid-number.
_WHOLE = r"(?<=[.,]\d\d)"
_TIME = r"(\d{1,15}(?:\.\d{1,9})?)(us|ms|s|m|h)\b"
_MS_PER = {"us": 0.001, "ms": 1, "s": 1000, "m": 60_000, "h": 3_600_000}

_LINES = {
    "ab": {
        "banner": r"This is ApacheBench",
        "start": r"Benchmarking \S{1,300} \(be patient\)",
        "error": r"(?:^|\.\.\.)((?:apr_\w{1,30}(?:\(\))?|socket|connect)\b[^\n]{0,200}\(\d+\)"
        r"|Test aborted after \d+ failures)",
        "software": r"Server Software:",
        "path": r"Document Path:",
        "length": rf"Document Length: ?{_INT}",
        "concurrency": rf"Concurrency Level: ?{_INT}",
        "seconds": rf"Time taken for tests: ?{_NUM}",
        "complete": rf"Complete requests: ?{_INT}",
        "failed": rf"Failed requests: ?{_INT}",
        "write_errors": rf"(?:Write|Broken pipe) errors: ?(?:{_INT})?",
        "non_2xx": rf"Non-2xx\sresponses: ?(?:{_INT})?",
        "kept_alive": rf"Keep-Alive requests: ?{_INT}",
        "transferred": rf"Total transferred: ?{_INT}",
        # Old versions print no unit.
        "rps": rf"Requests per second: ?{_NUM} ?(\[#/sec\]|{_WHOLE}$)",
        "table": r"Percentage of the requests served",
        **{f"p{p}": rf"(?<![\d.]){p}% {_INT}" for p in (50, 90, 99)},
        "gave_up": rf"Total of {_INT} requests completed",
    },
    "siege": {
        "banner": r"^SIEGE \d",
        "clients": rf"Preparing {_INT} concurrent users",
        "start": r"The server is now under siege",
        "error": r"(siege aborted due to excessive socket failure)",
        "complete": rf'(?:Transactions: ?(?=\d+ hits)|"transactions": ?){_INT}',
        "seconds": rf'(?:Elapsed time|"elapsed_time"): ?{_NUM}',
        "megabytes": rf'(?:Data transferred|"data_transferred"): ?{_NUM}',
        "rps": rf'(?:Transaction rate|"transaction_rate"): ?{_NUM}',
        "concurrency": rf'(?:Concurrency|"concurrency"): ?{_NUM}',
        "successful": rf'(?:Successful transactions|Status code 200|"successful_transactions"): ?{_INT}',
        "failed": rf'(?:Failed transactions|"failed_transactions"): ?{_INT}',
    },
    "wrk": {
        "start": r"Running \S{1,20} test @|Making \d+ requests to",
        "concurrency": rf"\d threads and {_INT} connections",
        **{f"p{p}": rf"(?<![\d.]){p}(?:\.000)?% {_TIME}" for p in (50, 90, 99)},
        "complete": rf"(?<![\d.,]){_INT} requests in {_TIME},",
        "failed": rf"Socket\serrors:(?:\sconnect\s{_INT},\sread\s{_INT},\swrite\s{_INT},\stimeout\s{_INT})?",
        "non_2xx": rf"Non-2xx\sor\s3xx\sresponses: ?(?:{_INT})?",
        "rps": rf"Requests/sec: ?{_NUM}{_WHOLE}",
        "error": r"^(unable to (?:connect to|resolve) [^\n]{1,200})",
    },
}
_PATTERNS = [
    (tool, rank, name, re.compile(pattern, re.MULTILINE))
    for tool, lines in _LINES.items()
    for rank, (name, pattern) in enumerate(lines.items())
]
_PERCENTILES = ("p50", "p90", "p99")
# An absent line of these counts as no errors, so one that is there but unreadable must not pass for absent.
_ERROR_COUNTS = {"write_errors", "non_2xx", "failed"}
_PREAMBLE = {"banner", "start", "error"}


@dataclass
class _Found:
    tool: str
    position: int
    rank: int = -1
    lines: dict[str, tuple[str, ...]] = field(default_factory=dict)
    unreadable: set[str] = field(default_factory=set)

    def number(self, name: str) -> float | None:
        return float(self.lines[name][0].replace(",", ".")) if name in self.lines else None

    def count(self, name: str) -> int | None:
        return int(self.lines[name][0]) if name in self.lines else None

    def zero_if_absent(self, name: str, whole: bool) -> int | None:
        return 0 if whole and name not in self.unreadable else None

    def ms(self, name: str) -> float | None:
        if name not in self.lines:
            return None
        value, unit = self.lines[name][-2:]
        return round(float(value) * _MS_PER[unit], 6)

    def reading(self) -> Reading:
        numeric = {name for name, groups in self.lines.items() if groups and name != "error"}
        complaints = [self.lines["error"][0]] if "error" in self.lines else []
        if self.unreadable:
            complaints.append("it reports errors, whose number cannot be read")
        return Reading(
            self.tool,
            rps=self.number("rps") or None,
            complete=self.count("complete"),
            fields={name: self.number(name) or 0 for name in numeric},
            complaints=complaints,
        )


def _ab(found: _Found) -> Reading | None:
    lines = found.lines
    labelled_rate = "rps" in lines and bool(lines["rps"][1])
    if not (labelled_rate or lines.keys() & {"start", "error", "gave_up"} or len(lines.keys() - _PREAMBLE) >= 3):
        return None
    whole = "transferred" in lines or ("failed" in lines and "rps" in lines)
    reading = found.reading()
    reading.complete = found.count("complete" if "complete" in lines else "gave_up")
    reading.failed = found.count("failed")
    reading.non_2xx = found.count("non_2xx") or found.zero_if_absent("non_2xx", whole)
    reading.concurrency = reading.clients = found.count("concurrency")
    reading.seconds = found.number("seconds")
    reading.p50_ms, reading.p90_ms, reading.p99_ms = map(found.number, _PERCENTILES)
    reading.keep_alive = "kept_alive" in lines if whole else None
    if found.count("write_errors"):
        reading.complaints.append(f"{found.count('write_errors')} write errors")
    return reading


def _siege(found: _Found) -> Reading | None:
    if not (found.lines.keys() & {"start", "clients", "error", "rps"} or len(found.lines) >= 3):
        return None
    reading = found.reading()
    reading.failed = found.count("failed")
    reading.concurrency, reading.clients = found.number("concurrency"), found.count("clients")
    reading.seconds = found.number("seconds")
    successful = found.count("successful")
    if successful is not None and reading.complete is not None and successful < reading.complete:
        reading.complaints.append(f"{reading.complete - successful} replies were not 2xx or 3xx")
    return reading


def _wrk(found: _Found) -> Reading | None:
    lines = found.lines
    # Other tools print "Requests/sec" too.
    if not lines.keys() & {"start", "concurrency", "complete", "error"}:
        return None
    whole = "complete" in lines and "rps" in lines
    reading = found.reading()
    reading.failed = sum(map(int, lines["failed"])) if "failed" in lines else found.zero_if_absent("failed", whole)
    reading.non_2xx = found.count("non_2xx") or found.zero_if_absent("non_2xx", whole)
    reading.concurrency = reading.clients = found.count("concurrency")
    reading.seconds = (found.ms("complete") or 0) / 1000 or None
    reading.p50_ms, reading.p90_ms, reading.p99_ms = map(found.ms, _PERCENTILES)
    return reading


_READERS: dict[str, Callable[[_Found], Reading | None]] = {"ab": _ab, "siege": _siege, "wrk": _wrk}


def _plain(text: str) -> str:
    """Without colours, mark-up, quoting and runs of spaces."""
    text = re.sub(r"\x1b\[[0-9;?]{0,20}[A-Za-z]|</?[A-Za-z][^<>\n]{0,200}>", " ", text)
    text = html.unescape(re.sub(r"&#\w{9,}", " ", text))
    text = re.sub(r"\\(?=[][#*_()/-])|[\ufeff\u200b`]|\*\*", "", text)
    return "\n".join(" ".join(line.split()).lstrip(">|*#/ ") for line in text.splitlines())


def _starts_anew(current: _Found, rank: int, name: str) -> bool:
    in_summary = bool(current.lines.keys() - _PREAMBLE)
    if name == "gave_up" or (name == "error" and current.tool == "ab"):
        return in_summary
    return rank <= current.rank or (name == "error" and current.tool == "wrk")


def parse(text: str) -> list[Reading]:
    """Every run in the text, in order."""
    plain = _plain(text)
    matches = sorted(
        (match.start(), tool, rank, name, match.groups(""))
        for tool, rank, name, pattern in _PATTERNS
        for match in pattern.finditer(plain)
    )
    runs: list[_Found] = []
    open_runs: dict[str, _Found] = {}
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
            current = open_runs[tool] = _Found(tool, position)
            runs.append(current)
        current.rank = rank
        current.lines.setdefault(name, groups)
    # A rate that stands alone and repeats a whole run's is a quotation of it.
    whole_rates = {found.number("rps") for found in runs if "complete" in found.lines}
    runs = [found for found in runs if found.lines.keys() != {"rps"} or found.number("rps") not in whole_rates]
    return [reading for found in runs if (reading := _READERS[found.tool](found))]
