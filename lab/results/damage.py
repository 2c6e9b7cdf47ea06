"""What a stored run must satisfy beyond its models, so that no reader of it needs a check of its own.

Only kinds and sizes are checked, never a plan's limits, which differ between releases. Unknown keys may hold anything.
"""

import json
import math
import reprlib
from collections.abc import Mapping
from datetime import datetime
from enum import Enum
from types import NoneType, UnionType
from typing import Annotated, Any, Union, get_args, get_origin

from pydantic import BaseModel, ValidationError

from lab.errors import BadValue
from lab.plan.contrast import Contrast
from lab.plan.factors import FACTORS, LISTED
from lab.plan.model import Plan
from lab.results.point import Point

# Beyond any real figure, and narrow enough that no statistic overflows.
SMALLEST, LARGEST = 1e-9, 1e20
MOST_NAME_CHARS, MOST_LEVELS = 5000, 30
_HOST: dict[str, Any] = {
    **dict.fromkeys(("cpus", "cores", "memory_mib", "swap_mib"), int),
    **dict.fromkeys(("cpu", "kernel"), str),
    **dict.fromkeys(("os", "smt_control", "transparent_huge_pages", "governor"), str | None),
    "caches_kib": dict[str, int],
    "virtual_machine": bool,
    "mitigations": dict[str, str | None],
}
_PLACEMENT = dict.fromkeys(("guests", "balancer", "load"), tuple[int, ...])
# A row's extra keys that say under which conditions it was measured.
_CONDITIONS = {key: Plan.model_fields[key].annotation for key in FACTORS} | dict.fromkeys(
    ("run", "target", "server"), str
)
_NAMES = {"label", "smt", "accel", "bottleneck", *_CONDITIONS}
_NEVER_NEGATIVE = ("rps", "complete", "concurrency", "clients", "seconds", "p50_ms", "p90_ms", "p99_ms")
_DIVISORS = [prefix + key for prefix in ("", "baseline_") for key in ("rps", "p99_ms", "guest_cpu_ms_per_request")]


def explain(error: Exception) -> str:
    if isinstance(error, ValidationError):
        first = error.errors()[0]
        if not first["loc"]:
            return "it is not a JSON object"
        key = ".".join(str(part)[:40] for part in first["loc"])
        if first["type"] == "missing":
            return f"{key} is missing"
        cause = first["msg"].removeprefix("Value error, ").lower()
        return f"{key} cannot be {reprlib.repr(first['input'])}: {cause[:100]}"
    if isinstance(error, BadValue | json.JSONDecodeError):
        return str(error)
    return "it is not JSON"


def _wrong(key: str, value: Any) -> BadValue:
    return BadValue(f"{key[:100]} cannot be {'null' if value is None else reprlib.repr(value)}")


def _fits(value: Any, kind: Any) -> bool:
    """Whether it is what that type dumps as JSON. pydantic would also take the forms in which people type it."""
    origin, parts = get_origin(kind), get_args(kind)
    if origin is Annotated:
        return _fits(value, parts[0])
    if origin in (Union, UnionType):
        return any(_fits(value, part) for part in parts)
    if origin in (tuple, list):
        return isinstance(value, list) and all(_fits(item, parts[0]) for item in value)
    if origin is dict:
        return isinstance(value, dict) and all(_fits(item, parts[1]) for item in value.values())
    if isinstance(kind, type) and issubclass(kind, BaseModel):
        known = kind.model_fields
        return isinstance(value, dict) and all(
            _fits(value[key], known[key].annotation) for key in value if key in known
        )
    if isinstance(kind, type) and issubclass(kind, Enum):
        return isinstance(value, str)
    return (
        type(value) in {float: (int, float)}.get(kind, (kind,)) if kind in (str, int, float, bool, NoneType) else True
    )


def _kinds_of(model: type[BaseModel]) -> dict[str, Any]:
    return {key: field.annotation for key, field in model.model_fields.items()}


def _check_kinds(prefix: str, values: Any, kinds: Mapping[str, Any]) -> None:
    for key, value in values.items() if isinstance(values, dict) else ():
        if key in kinds and not _fits(value, kinds[key]):
            raise _wrong(prefix + key, value)


def check_sizes(key: str, value: Any, depth: int = 0) -> None:
    """Every number is finite and can be computed with, and every text can be written."""
    if isinstance(value, int | float):
        if not abs(value) <= LARGEST:
            raise _wrong(key, value if abs(value) < 1e308 else math.inf)
    elif isinstance(value, str):
        if not value.isascii() and value.encode(errors="replace").decode() != value:
            raise _wrong(key, value)
    elif depth > MOST_LEVELS:
        raise BadValue(f"{key[:60]} is nested too deeply")
    elif isinstance(value, dict):
        for name, item in value.items():
            check_sizes(key, name)
            check_sizes(f"{key}.{name}".lstrip("."), item, depth + 1)
    elif isinstance(value, list | tuple):
        for item in value:
            check_sizes(key, item, depth + 1)


def _check_plan(plan: Any) -> None:
    _check_kinds("plan.", plan, _kinds_of(Plan))
    if not isinstance(plan, dict):
        return
    for key, levels in plan.get("vary", {}).items():
        if key in FACTORS and key not in LISTED and not all(_is_level(key, level) for level in levels):
            raise _wrong(f"plan.vary.{key}", levels)


def _is_level(key: str, level: Any) -> bool:
    return level is None or (_fits(level, _CONDITIONS[key]) and len(str(level)) <= MOST_NAME_CHARS)


def check_info(values: dict[str, Any]) -> None:
    """For the values of run.json. Raises BadValue."""
    check_sizes("", values)
    _check_plan(values.get("plan"))
    _check_kinds("", values, {"started": str})
    _check_kinds("contrast.", values.get("contrast"), _kinds_of(Contrast))
    _check_kinds("host.", values.get("host"), _HOST)
    _check_kinds("placement.", values.get("placement"), _PLACEMENT)
    # Their defaults would pass an imported run off as measured, or an old one as today's.
    if missing := [key for key in ("imported", "started") if key not in values]:
        raise BadValue(f"{missing[0]} is missing")
    try:
        datetime.fromisoformat(values["started"])
    except ValueError:
        raise _wrong("started", values["started"]) from None


def check_point(point: Point) -> None:
    """Raises BadValue."""
    own, extra = point.__dict__, point.model_extra or {}
    for key, value in own.items():
        if value is None:
            continue
        if type(value) in (int, float):
            if not abs(value) <= LARGEST:
                check_sizes(key, value)
        elif key in _NAMES and len(str(value)) > MOST_NAME_CHARS:
            raise _wrong(key, value)
    check_sizes("merge_curve", point.merge_curve)
    for key, value in extra.items():
        check_sizes(key, value)
        if key in _CONDITIONS and not _is_level(key, value):
            raise _wrong(key, value)
    if point.vms < 1:
        raise _wrong("vms", point.vms)
    if point.problems and "valid" not in point.model_fields_set:
        raise BadValue("valid is missing")
    # A row that failed keeps whatever was measured.
    for key in (*_NEVER_NEGATIVE, *_DIVISORS) if point.valid else ():
        if (value := own[key]) and value < (SMALLEST if key in _DIVISORS else 0):
            raise _wrong(key, value)
