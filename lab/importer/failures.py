"""Why a row of a table cannot count. Every tool counts a fast error as throughput."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from lab.importer import cells
from lab.importer.headings import Heading, Role, slug
from lab.load import pasted
from lab.load.parse import RATE_WAS_SET
from lab.load.reading import is_tolerable

_NOTHING = (*cells.UNKNOWN, "no", "n", "false", "nil", "ok", "no errors")
_BAD_STATUS = re.compile(r"fail|err|time.?out|timed|abort|crash|invalid|kill|oom|refus|\b[45](\d\d|xx)\b|[✗✘❌]")


def _shows_failures(text: str) -> bool:
    """Not `0`, `0.0%`, `0/5000` or `connect 0, read 0`."""
    own = re.sub(r"(/| of ).*|\b(non-?)?[2-5]xx\b", "", text.lower())
    return text.lower() not in _NOTHING and (bool(re.search("[1-9]", own)) or "0" not in own)


def _lacks_successes(heading: Heading, text: str, mark: str, complete: int | None) -> bool:
    if text.lower() in cells.NO or _BAD_STATUS.fullmatch(text.lower()):
        return True
    part, _, whole = (cells.reading(one.strip("% "), mark) for one in text.partition("/"))
    if part is None:
        return False
    if whole is not None:
        return part < whole
    if heading.is_percent or "%" in text or re.search("rate|ratio|availability", slug(heading.text)):
        # A bare 1 is all of them, unless it is said to be in percent.
        return part < 100 and (part != 1 or heading.is_percent or "%" in text)
    return part < 1 or (part != 1 and part < (complete or 0))


def _by_role(row: Sequence[tuple[Heading, str]], mark: str, complete: int | None) -> Iterator[str]:
    for heading, text in row:
        role = heading.column
        is_limited = "wrk" in text and any(one.rate for one in pasted.typed("wrk", text))
        if is_limited or (role == Role.SET_RATE and re.search("[1-9]", text)):
            yield RATE_WAS_SET
        elif (
            (role == Role.FAILURES and _shows_failures(text))
            or (role == Role.SUCCESSES and _lacks_successes(heading, text, mark, complete))
            or (role == Role.STATUS and _is_bad_status(heading, text))
        ):
            of = f" of {complete}" if role == Role.SUCCESSES and text.isdigit() and complete else ""
            yield f"requests failed: '{heading.text[:40]}' is {text[:40]}{of}"


def _is_bad_status(heading: Heading, text: str) -> bool:
    if "exit" in heading.text.lower():
        return _shows_failures(text)
    return text.lower() not in _NOTHING and bool(_BAD_STATUS.search(text.lower()))


def problems(values: Mapping[str, Any], row: Sequence[tuple[Heading, str]], mark: str) -> list[str]:
    stated: list[str] = values.get("problems", [])
    if not values.get("valid", True):
        return stated or ["marked as not valid in the source"]
    counts = {"requests failed": values.get("failed", 0), "replies were not 2xx": values.get("non_2xx", 0)}
    errors = max(values.get("errors", 0), sum(counts.values()))
    # The lab's own rule holds for a row that states its errors as the lab does, and claims to be valid with them.
    if not ("errors" in values and "valid" in values and is_tolerable(errors, values.get("complete", 0) + errors)):
        counts["requests had other errors"] = errors - sum(counts.values())
        stated = stated + [f"{count} {fault}" for fault, count in counts.items() if count]
    found = [*stated, *_by_role(row, mark, values.get("complete"))]
    if values.get("tool") == "wrk2" and RATE_WAS_SET not in found:
        found.append(RATE_WAS_SET)
    return found + ([] if values.get("rps") or values.get("failed_by") else ["the row has no speed"])
