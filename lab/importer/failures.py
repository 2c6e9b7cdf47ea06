"""Why a row of a table cannot count. Every tool counts a fast error as throughput."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from lab.errors import BadValue
from lab.importer import cells
from lab.importer.headings import Heading, Role
from lab.load import pasted
from lab.load.parse import RATE_WAS_SET
from lab.load.reading import is_tolerable
from lab.words import counted

# Like a heading, a cell is known only as a whole.
_WENT_WELL = re.compile(r"ok|pass(ed)?|success(ful)?|done|completed?|good|valid|nil|no (errors|failures)|[✓✔✅]")
WENT_WRONG = re.compile(r"fail(ed|ure)?|errors?|time(d )?out|aborted|crashed|invalid|killed|oom|refused|[✗✘❌]")
# For each kind of column, the cells that tell of no failure and those that tell of one.
_OUTCOMES: dict[str, tuple[str, str]] = {
    Role.FAILURES: (
        r"no|false|0[.,]?0* ?%?( ?(/|of) ?[\d,.]+| \(0[.,]?0* ?%\))?|([a-z]+ 0,? ?)+",
        r"yes|true|.*[1-9].*",
    ),
    Role.STATUS: (r"2(\d\d|xx)( ok)?", r"[45](\d\d|xx)( [a-z ]+)?"),
}


def _tells_of_failure(heading: Heading, text: str, mark: str, complete: int | None) -> bool:
    if text in cells.UNKNOWN or _WENT_WELL.fullmatch(text):
        return False
    if WENT_WRONG.fullmatch(text):
        return True
    if heading.key == Role.SUCCESSES:
        return cells.number(heading, text, mark) < (complete or 1)
    if heading.key == Role.SUCCESS_RATE:
        # Without a percent sign, both 1 and 100 mean all of them.
        return cells.number(heading, text, mark) not in (1, 100)
    good, bad = _OUTCOMES[heading.key]
    if re.fullmatch(good, text):
        return False
    if re.fullmatch(bad, text):
        return True
    raise BadValue(f"'{text[:40]}' does not say whether requests failed", "write ok or failed")


def _stated_by_columns(row: Sequence[tuple[Heading, str]], mark: str, complete: int | None) -> list[str]:
    """Lists the problems that the user's own columns tell of: failed requests, or a load that was held to a rate."""
    problems = []
    for heading, text in row:
        has_rate_flag = "wrk" in text and any(command.has_rate for command in pasted.typed("wrk", text))
        is_set_rate = heading.key == Role.SET_RATE and re.search("[1-9]", text)
        if has_rate_flag or is_set_rate or (heading.key, text.lower()) == ("tool", "wrk2"):
            problems.append(RATE_WAS_SET)
        elif heading.key in (Role.SUCCESSES, Role.SUCCESS_RATE, *_OUTCOMES):
            try:
                if _tells_of_failure(heading, text[:200].lower(), mark, complete):
                    problems.append(f"requests failed: '{heading.text[:40]}' is {text[:40]}")
            except BadValue as error:
                raise cells.refusal(heading, error) from None
    return problems


def problems(values: Mapping[str, Any], row: Sequence[tuple[Heading, str]], mark: str) -> list[str]:
    """Lists why the row cannot count, which is empty for a valid one. Raises BadValue for an unclear cell."""
    reasons: list[str] = values.get("problems", [])
    if not values.get("valid", True):
        return reasons or ["marked as not valid in the source"]
    counts = {"failed": values.get("failed", 0), "got a reply that was not 2xx": values.get("non_2xx", 0)}
    errors = max(values.get("errors", 0), sum(counts.values()))
    # The lab's own rule holds for a row that states its errors as the lab does, and claims to be valid with them.
    if not ("errors" in values and "valid" in values and is_tolerable(errors, values.get("complete", 0) + errors)):
        counts["had other errors"] = errors - sum(counts.values())
        reasons += [f"{counted(count, 'request')} {fault}" for fault, count in counts.items() if count]
    reasons += _stated_by_columns(row, mark, values.get("complete"))
    if not values.get("rps"):
        reasons.append("the row has no speed")
    return reasons
