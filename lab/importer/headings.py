"""What a column holds, by its heading."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import lru_cache

from lab.plan.factors import FACTORS
from lab.results.export import COLUMNS, DERIVED

OWN = frozenset((*COLUMNS, *FACTORS, "target", "server")) - set(DERIVED)


# In anyone else's table, a column such as `swap` means something else.
_ONLY_IN_AN_EXPORT = frozenset(COLUMNS[COLUMNS.index("private_kernel") :])


class Role(StrEnum):
    """For a column that is not one of the lab's own."""

    FAILURES = "(failures)"
    SUCCESSES = "(successes)"
    STATUS = "(status)"
    SET_RATE = "(set rate)"
    URL = "(url)"
    SERVER = "(server)"
    # Anything else that makes it another load.
    LOAD = "(load)"
    IGNORED = "(ignored)"


@dataclass(frozen=True)
class Heading:
    text: str
    # One of the lab's columns, or a role.
    column: str
    # What turns its numbers into the column's unit. None if only its cells can say.
    scale: float | None = 1
    is_exact: bool = False
    is_percent: bool = False


_MEAN = r"(?:avg|average|mean|total|overall)"
_REQUESTS = r"(?:http_)?(?:req|reqs|requests?|trans|transactions?|hits|queries)"
_RATE = rf"(?:rps|qps|tps|{_REQUESTS}_(?:per_)?(?:s|secs?|second)|(?:request|trans|transaction)_rate)"
_CLIENTS = r"(?:conns?|connections?|users?|clients?|vus?)"
_COUNT = r"(?:(?:n|no|nr|num|number)_)?(?:of_)?"
_SPREAD = r"std|stdev|stddev|sd|standard|stderr|margin|bars?|deviation|ci|rel|relative"
_FAILURE = (
    r"fail\w*|err|errs|error\w*|timeouts?|timed|non_?2(?:xx|00)\w*|[45](?:xx|\d\d)s?|dropped|drops|refused|rejected"
    r"|resets?|lost|loss|aborted|exceptions?|ko|bad|unsuccessful|incomplete|invalid|not_ok|fehler\w*|erreurs?"
)


def _word(choices: str) -> str:
    return rf"(?:\w*_)?(?:{choices})(?:_\w*)?"


# The first that fits the whole heading counts.
_MEANINGS = [
    (column, re.compile(pattern))
    for column, pattern in (
        ("vms", rf"{_COUNT}(?:web_)?(?:vms?|guests?|virtual_machines)(?:_count)?"),
        ("ksm", r"arm|ksm_(?:state|mode|status|enabled|on_off)"),
        ("rps", rf"(?:{_MEAN}_)?(?:(?:throughput|rate|speed)_)?(?:k_?)?{_RATE}(?:_sec)?(?:_{_MEAN})*"),
        ("concurrency", rf"c|concurrent|concurrency_level|{_COUNT}(?:(?:concurrent|parallel|virtual)_)?{_CLIENTS}"),
        ("concurrency", r"(?:concurrent|parallel)_requests|parallelism|(?:connection|client|user)_count|conc"),
        ("complete", rf"(?:(?:total|complete|completed)_)?{_REQUESTS}(?:_total|_completed)?|completed"),
        ("seconds", r"(?:duration|elap_time|elapsed|elapsed_time|time_taken(?:_for_tests)?)(?:_s|_secs?|_seconds)?"),
        ("keep_alive", r"keepalive"),
        ("huge_pages", r"hugepages"),
        ("smt", r"hyper_?threading"),
        ("failed", r"failed_(?:requests|reqs|transactions)|failures|requests_failed"),
        ("non_2xx", r"non_?2xx(?:_or_3xx)?(?:_responses)?"),
        (Role.SET_RATE, rf"(?:target|offered|requested|fixed|set)_(?:rate|load|{_RATE})|(?:rate|rps)_(?:limit|target)"),
        (Role.IGNORED, _word(_SPREAD) + r"|timeout_(?:s|ms|secs?|seconds)"),
        (Role.FAILURES, _word(_FAILURE)),
        (Role.SUCCESSES, _word(r"success\w*|succeeded|availability|ok|okay|passed|2xx|code_200|status_200")),
        (Role.STATUS, r"(?:http_|exit_|response_)?(?:status|code|status_code)|result|outcome"),
        (Role.URL, r"(?:(?:document|request|target)_)?(?:url|uri|path)|endpoint|route|page"),
        (Role.SERVER, r"(?:server_)?(?:host|hostname|port)|machine"),
        (Role.LOAD, rf"{_COUNT}(?:threads|workers)|(?:payload|body|file|page|response)_size\w*|document_length\w*"),
        (Role.LOAD, r"payload|method|scenario|protocol|pipelin\w+|app|application|server_software|test_case"),
    )
]
_PERCENTILE = re.compile(r"(?:lat_|latency_)?(?:p(50|90|99)|(50|90|99)(?:th)?(?:_percentile)?)(?:_latency)?(?:_(\w+))?")
MS_PER = {"us": 0.001, "\u03bcs": 0.001, "\u00b5s": 0.001, "ms": 1, "s": 1000, "sec": 1000, "seconds": 1000}
# The units that a heading may name in brackets, for the columns in which another one would mislead.
_SCALES: dict[str, dict[str, float]] = {
    "rps": dict.fromkeys(("k", "thousand", "thousands", "x1000", "1000", "1000s", "in_thousands"), 1000),
    "seconds": {"ms": 0.001, "min": 60, "minutes": 60},
    "memory": {"gb": 1024, "gib": 1024, "kb": 1 / 1024, "kib": 1 / 1024},
}


def slug(text: str) -> str:
    text = unicodedata.normalize("NFKC", text[:200]).lower().replace("\N{GREEK SMALL LETTER MU}", "u")
    return re.sub(r"[^a-z0-9]+", "_", text.replace("\N{MULTIPLICATION SIGN}", "x")).strip("_")


def _meaning(name: str) -> str | None:
    return next((column for column, pattern in _MEANINGS if pattern.fullmatch(name)), None)


@lru_cache(4096)
def read(text: str) -> Heading:
    full = slug(text)
    is_percent = "%" in text or bool(re.fullmatch(_word("percent|percentage|pct"), full))
    if full in OWN and "%" not in text:
        return Heading(text, full, is_exact=True)
    if match := _PERCENTILE.fullmatch(full):
        known = match[3] is None or match[3] in MS_PER
        return Heading(text, f"p{match[1] or match[2]}_ms" if known else Role.IGNORED, MS_PER.get(match[3]))
    name, _, rest = re.sub(r"[(\[]", "(", text[:200]).partition("(")
    name, unit = slug(name), slug(rest)
    # "Errors (timeout)", "RPS (std dev)" and "Connections (failed)" say what they are in the brackets.
    column = (
        _meaning(full)
        or (name if name in OWN else _meaning(name))
        or _meaning(slug(re.sub("(?<=[a-z])(?=[A-Z])", " ", text[:200])))
    )
    if column == "rps" and (unit in ("min", "max", "target") or is_percent):
        column = Role.SET_RATE if unit == "target" else None
    if is_percent and column in ("failed", "non_2xx", "errors"):
        column = Role.FAILURES
    if is_percent and column == "complete":
        column = Role.SUCCESSES
    if text.strip() == "-R":
        column = Role.SET_RATE
    scale = _SCALES.get(column or "", {}).get(unit, 1)
    if column == "rps" and re.search(r"(^|_)k_?(rps|qps|req)", full):
        scale = 1000
    return Heading(text, column or Role.IGNORED, scale, is_percent=is_percent)


def read_all(texts: Sequence[str]) -> list[Heading]:
    """A column under one of the lab's own names wins over another that seems to mean the same."""
    found = [read(text) for text in texts]
    exact = {one.column for one in found if one.is_exact}
    if {"contrast", "verified"} <= exact:
        # From `export`, whose other columns are plan keys such as `requests`.
        return [one if one.is_exact else Heading(one.text, Role.IGNORED) for one in found]
    taken, settled = set(exact), []
    for one in found:
        if one.column in _ONLY_IN_AN_EXPORT:
            one = Heading(one.text, Role.IGNORED)
        elif one.column in ("target", "server") and one.is_exact:
            one = Heading(one.text, Role.URL if one.column == "target" else Role.SERVER)
        elif one.column == "complete" and one.column in taken and not one.is_exact and "complet" in slug(one.text):
            one = Heading(one.text, Role.SUCCESSES)
        elif one.column in OWN and not one.is_exact and one.column in taken:
            seconds = {"failed": Role.FAILURES, "non_2xx": Role.FAILURES, "errors": Role.FAILURES}
            # Of two rates or counts of VMs under other names, neither is known to be the right one.
            if one.column in exact or one.column not in ("vms", "ksm", "rps"):
                one = Heading(one.text, (seconds | {"concurrency": Role.LOAD}).get(one.column, Role.IGNORED))
        taken.add(one.column)
        settled.append(one)
    return settled
