"""The one table of the headings that `import` knows. docs/import.md prints it.

A heading is known only as a whole: a name, or a name and one of its units. No part of it decides anything.
"""

import re
import shlex
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import lru_cache
from typing import NamedTuple

from lab.errors import BadInput
from lab.plan.factors import FACTORS
from lab.results.export import COLUMNS, DERIVED

KEY_COLUMNS = ("vms", "ksm", "rps")
# The columns that a row stores under their own names.
OWN = frozenset((*COLUMNS, *FACTORS, "target", "server")) - set(DERIVED)


class Role(StrEnum):
    """What a column does that no row stores."""

    FAILURES = "(failures)"
    SUCCESSES = "(successes)"
    SUCCESS_RATE = "(success rate)"
    STATUS = "(status)"
    SET_RATE = "(set rate)"
    URL = "(url)"
    SERVER = "(server)"
    LOAD = "(load)"
    RUN_NUMBER = "(run number)"
    LEFT_OUT = "(left out)"
    UNKNOWN = "(unknown)"


# What turns a number in each unit into the lab's. The empty unit is that of a name alone; None leaves it to the cells.
Units = Mapping[str, float | None]
_NO_UNIT: Units = {"": 1}
_RATE: Units = {
    "/s": 1,
    "#/s": 1,
    "req/s": 1,
    "trans/s": 1,
    "rps": 1,
    "k req/s": 1000,
    "/min": 1 / 60,
    "req/min": 1 / 60,
    "rpm": 1 / 60,
    "/h": 1 / 3600,
    "req/h": 1 / 3600,
}
_LATENCY: Units = {"": None, "us": 0.001, "ms": 1, "s": 1000}
_RAM: Units = {"": 1, "M": 1, "MB": 1, "MiB": 1, "G": 1024, "GB": 1024, "GiB": 1024}


class Meaning(NamedTuple):
    key: str
    names: str
    units: Units = _NO_UNIT


TABLE = (
    Meaning(
        "vms",
        "vms, VM, guests, web VMs, virtual machines, VM count, guest count, number of VMs, num VMs, n VMs, # VMs,"
        " # of VMs, no. of VMs",
        {"": 1, "VM": 1, "VMs": 1},
    ),
    Meaning("ksm", "ksm, arm, KSM state, KSM mode, KSM status, KSM enabled, KSM on/off"),
    Meaning("rps", "requests, transactions, trans, queries, hits, throughput, rate, speed", _RATE),
    Meaning(
        "rps",
        "rps, QPS, TPS, req/s, mean RPS, avg RPS, average RPS, avg req/s, request rate, transaction rate, trans rate,"
        " throughput req/s",
        {"": 1, "mean": 1, "avg": 1, "#/s mean": 1, "k": 1000, "thousands": 1000, **_RATE},
    ),
    Meaning("rps", "RPM", {"": 1 / 60}),
    Meaning(
        "concurrency",
        "concurrency, concurrency level, concurrent, c, connections, conns, users, VUs, concurrent users,"
        " concurrent connections, concurrent requests",
        {"": 1, "users": 1, "clients": 1, "k": 1000},
    ),
    Meaning(
        "complete",
        "complete, requests, total requests, complete requests, completed requests, transactions, trans",
        {"": 1, "hits": 1, "k": 1000},
    ),
    Meaning(
        "seconds",
        "seconds, duration, elapsed, elapsed time, elap time, time taken, time taken for tests",
        {"": 1, "ms": 0.001, "s": 1, "m": 60, "min": 60},
    ),
    Meaning("p50_ms", "p50, 50%, p50 latency, latency p50", _LATENCY),
    Meaning("p90_ms", "p90, 90%, p90 latency, latency p90", _LATENCY),
    Meaning("p99_ms", "p99, 99%, p99 latency, latency p99", _LATENCY),
    Meaning("memory", "memory", _RAM),
    Meaning("ram_limit", "ram_limit", _RAM),
    Meaning("smt", "smt, hyperthreading, hyper-threading"),
    Meaning("keep_alive", "keep_alive, keepalive"),
    Meaning("huge_pages", "huge_pages, hugepages"),
    Meaning("failed", "failed, failed requests, failed transactions"),
    Meaning("non_2xx", "non_2xx, non-2xx responses, non-2xx or 3xx responses"),
    Meaning(
        Role.FAILURES,
        "failures, fail, failure rate, failed %, errors %, error, error rate, error count, num errors, socket errors,"
        " timeouts, 4xx, 5xx, HTTP 4xx, HTTP 5xx, exit code",
        {"": 1, "%": 1},
    ),
    Meaning(Role.SUCCESSES, "successes, successful, successful requests, successful transactions, OKAY"),
    Meaning(Role.SUCCESS_RATE, "success rate, availability", {"": 1, "%": 0.01}),
    Meaning(Role.SUCCESS_RATE, "success", {"%": 0.01}),
    Meaning(Role.STATUS, "status, status code, HTTP status, result, outcome"),
    Meaning(Role.SET_RATE, "target RPS, target rate, offered rate, rate limit", {"": 1, "req/s": 1}),
    Meaning(Role.URL, "URL, URI, path, document path, target, target URL, endpoint, route, page"),
    Meaning(Role.SERVER, "host, hostname, server, server hostname, server port, port, machine"),
    Meaning(
        Role.LOAD,
        "scenario, test case, method, protocol, threads, workers, pipeline, pipelining, app, application,"
        " server software, payload, payload size, body size, file size, page size, response size, document length",
        {"": 1, "bytes": 1, "KB": 1, "KiB": 1, "MB": 1},
    ),
    Meaning(Role.RUN_NUMBER, "run, run #, trial, round, iteration, rep, #, no., id"),
    Meaning(
        Role.LEFT_OUT,
        "note, notes, comment, comments, remarks, date, timestamp, date & time, std dev, stddev, std error,"
        " RPS std dev, transfer rate, transfer/s, timeout s",
        {"": 1, "KB/s": 1, "MB/s": 1},
    ),
)
_SHORT_FORMS = {
    "s": "sec|secs|second|seconds",
    "min": "mins|minute|minutes",
    "h": "hr|hour",
    "req": "reqs|request|requests",
    "us": "\N{GREEK SMALL LETTER MU}s",
}


@lru_cache(4096)
def spelling(text: str) -> str:
    """The words of a heading or a unit, without what varies freely: case, punctuation and abbreviation."""
    text = re.sub(r"(?<=[a-z])(?=[A-Z][a-z])", " ", unicodedata.normalize("NFKC", text))
    text = " ".join(re.findall(r"[^\W_]+|[%#]", text.lower().replace("/", " per ")))
    for short, long in _SHORT_FORMS.items():
        text = re.sub(rf"\b(?:{long})\b", short, text)
    return text


@dataclass(frozen=True)
class Heading:
    text: str
    # One of the lab's own columns, or a role.
    key: str
    scale: float | None = 1
    # The units that its cells may name, by their spelling.
    units: Units | None = None
    # Whether --column said what it is, so that nothing is left to ask.
    is_settled: bool = False


def _known_headings() -> dict[str, Heading]:
    known = {spelling(key): Heading(key, key) for key in OWN}
    for key, names, units in TABLE:
        in_cells = {spelling(unit): scale for unit, scale in units.items()}
        for name in names.split(", "):
            for unit, scale in units.items():
                known[spelling(f"{name} {unit}")] = Heading(name, key, scale, in_cells)
    return known


_KNOWN = _known_headings()


def read(text: str, settled: Mapping[str, Heading]) -> Heading:
    """Looks up what a heading means. `settled` is what `settled_by` made of --column, and overrules the table."""
    text = " ".join(text.split())
    heading = settled.get(text.lower()) or _KNOWN.get(spelling(text[:200])) or Heading(text, Role.UNKNOWN)
    return replace(heading, text=text)


def settled_by(flags: list[str]) -> dict[str, Heading]:
    """The headings that --column names, in lower case. A KEY is any heading of the table, so it can have a unit."""
    settled = {}
    for flag in flags:
        text, equals, key = flag.rpartition("=")
        if not equals:
            raise BadInput(
                f"--column: '{flag}' has no =", "write --column 'HEADING=KEY', or 'HEADING=' to leave it out"
            )
        heading = read(key, {}) if key.strip() else Heading(key, Role.LEFT_OUT)
        if heading.key == Role.UNKNOWN:
            raise BadInput(f"--column: '{key}' is no key that docs/import.md lists", "give one of those, such as rps")
        settled[" ".join(text.lower().split())] = replace(heading, is_settled=True)
    return settled


def column_flag(text: str, key: str = "") -> str:
    """The flag that gives a heading its key, as it can be pasted into a shell."""
    return f"--column {shlex.quote(f'{text}={key}')}"
