"""The types of what is read back from disk, so that no reader needs a check of its own.

They hold kinds and sizes, never a plan's limits, which differ between releases. Unknown keys may hold anything.
"""

import json
import reprlib
from datetime import datetime
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError, create_model

from lab.errors import BadValue
from lab.plan.factors import FACTORS

# Beyond any real figure, and narrow enough that no statistic overflows.
LARGEST = 10**18
Whole = Annotated[int, Field(ge=-LARGEST, le=LARGEST)]
Count = Annotated[int, Field(ge=1, le=LARGEST)]
Number = Annotated[float, Field(ge=-LARGEST, le=LARGEST)]
Amount = Annotated[float, Field(ge=0, le=LARGEST)]
Name = Annotated[str, Field(max_length=5000)]


class Stored(BaseModel):
    model_config = ConfigDict(extra="allow", allow_inf_nan=False)


_KINDS: dict[type, Any] = {int: Whole, str: Name, bool: bool}
_LEVELS: dict[str, Any] = {key: _KINDS[factor.kind] | None for key, factor in FACTORS.items()}


def _optional(name: str, kinds: dict[str, Any]) -> Any:
    """Makes a model in which each key may be absent, but must have its kind if it is there."""
    fields: dict[str, Any] = {key: (kind, None) for key, kind in kinds.items()}
    return create_model(name, __base__=Stored, **fields)


# A row's keys that have no column of their own, but say under which conditions it was measured.
Conditions = _optional("Conditions", _LEVELS | dict.fromkeys(("run", "target", "server"), Name | None))
_Vary = _optional("Vary", {key: list[kind] for key, kind in _LEVELS.items()})  # type: ignore[valid-type]
_Contrast = _optional("Contrast", {"vms": list[Count] | None, "concurrency": Count | None})
_Plan = _optional(
    "Plan",
    _LEVELS
    | {"vms": list[Count], "concurrency": list[Count], "smt": list[Name] | None, "ksm": list[Name], "vary": _Vary}
    | {"seconds": Number | None, "requests": Whole | None, "pairing": Name, "description": str, "contrast": _Contrast},
)
_Host = _optional(
    "Host",
    dict.fromkeys(("cpus", "cores", "memory_mib", "swap_mib"), Whole)
    | dict.fromkeys(("os", "smt", "smt_control", "transparent_huge_pages", "governor"), str | None)
    | {"cpu": str, "kernel": str, "caches_kib": dict[str, Whole], "virtual_machine": bool, "private_kernel": bool},
)
_Placement = _optional("Placement", dict.fromkeys(("guests", "balancer", "load"), list[Whole]))
_PARTS = {"plan": _Plan, "contrast": _Contrast, "host": _Host, "placement": _Placement}
_PARTS |= {"grid": _Vary, "fixed": Conditions}
# The parts of run.json that RunInfo keeps as plain values. Defaults would pass an imported run off as measured, or an
# old one as today's.
PlainParts = create_model(
    "PlainParts",
    __base__=_optional("Parts", _PARTS),
    imported=(bool, ...),
    started=(datetime, ...),
)


def explain(error: Exception) -> str:
    """Says in a few words why a stored value could not be read."""
    if isinstance(error, BadValue | json.JSONDecodeError):
        return str(error)
    if not isinstance(error, ValidationError):
        return "it is not JSON"
    first = error.errors()[0]
    key = ".".join(str(part)[:40] for part in first["loc"])
    cause = first["msg"].removeprefix("Value error, ")[:100]
    if first["type"] == "missing":
        return f"{key} is missing"
    return f"{key} cannot be {reprlib.repr(first['input'])}: {cause.lower()}" if key else cause
