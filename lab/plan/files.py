"""Reading plans and other TOML files, with errors that name the file and the key."""

import hashlib
import os
import re
import reprlib
import tomllib
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ValidationError

from lab import paths
from lab.errors import BadInput, BadValue, nearest
from lab.plan.model import OTHER_NAMES
from lab.plan.values import levels_in, plain_key

M = TypeVar("M", bound=BaseModel)
# The cause and the fix, for each kind of fault that pydantic finds in a value. The fields are those of its context.
_FAULTS = {
    "less_than_equal": ("{value} is more than the limit of {le}", "give {le} or less"),
    "less_than": ("{value} is too large", "give less than {lt}"),
    "greater_than_equal": ("{value} is less than the limit of {ge}", "give {ge} or more"),
    "greater_than": ("{value} is too small", "give more than {gt}"),
    "too_long": ("{actual_length} values are more than the limit of {max_length}", "give fewer"),
    "string_too_long": ("the text is longer than the limit of {max_length} characters", "shorten it"),
    "string_too_short": ("the value is empty", "give it one, or leave the key out"),
    "extra_forbidden": ("unknown key", ""),
    "missing": ("is missing", "add it"),
}
# Any other fault is a value of the wrong kind, and the fault's name begins with the kind that was wanted.
_KINDS = {
    "int": "a whole number",
    "float": "a number",
    "finite": "a number",
    "bool": "true or false",
    "string": "text",
    "tuple": "a list",
    "dict": "a table",
    "model": "a table",
}
MAX_TOML_BYTES = 1 << 20
MAX_TOML_DEPTH = 16
# tomllib's time and memory grow with the square of a key's parts, so such a key must not reach it.
_ENDLESS_KEY = re.compile(r"""(?:\.[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.){0,200}+"|'[^'\n]{0,200}+')[ \t]*+){64}""")


def read_text(path: Path, limit_bytes: int) -> str:
    """A user's text file: Unicode or Windows-1252, with any line ending."""
    try:
        with path.open("rb") as file:
            data = file.read(limit_bytes + 1)
    except OSError as error:
        raise BadInput(f"{path}: {error.strerror}", "give the path of a readable file") from None
    if len(data) > limit_bytes:
        raise BadInput(f"{path}: larger than the limit of {limit_bytes >> 20} MiB", "give a smaller file")
    # The import is here because it is slow, and most commands read no such file.
    from bs4.dammit import UnicodeDammit

    text = UnicodeDammit(data, user_encodings=["utf-8", "cp1252"]).unicode_markup or ""
    return re.sub(r"\r+\n|\r", "\n", text.replace("\0", ""))


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _too_deep(where: str) -> BadInput:
    return BadInput(
        f"{where}: nested deeper than the limit of {MAX_TOML_DEPTH} levels", "write each key as KEY = VALUE"
    )


def _check_sizes(value: Any, where: str, depth: int) -> None:
    """Refuse a TOML value that is nested too deeply, or that holds a number too large to handle."""
    if depth > MAX_TOML_DEPTH:
        raise _too_deep(where)
    if isinstance(value, int) and value.bit_length() > 64:
        raise BadInput(f"{where}: the number is larger than TOML's limit of 64 bits", "give a smaller one")
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            _check_sizes(item, where, depth + 1)


def _not_toml(text: str, path: Path, error: str) -> BadInput:
    # Drop Python's advice about a number with too many digits, which is meant for programmers.
    cause = error.partition("; use sys.")[0][-200:]
    if place := re.search(r"\(at line (\d+),", error):
        line = text.split("\n")[int(place[1]) - 1]
        # The line is quoted with repr, so that a no-break or invisible space shows.
        cause += f": {line[:80]!r}"
    return BadInput(
        f"{path}: not valid TOML: {cause}",
        "give each key once, as KEY = VALUE. Text, ranges and units need straight quotes:"
        ' vms = "1-12", ksm = ["off", "merged"], seconds = "30s", huge_pages = true',
    )


def parse_toml(text: str, path: Path) -> dict[str, Any]:
    if key := _ENDLESS_KEY.search(text):
        line = text.count("\n", 0, key.start()) + 1
        raise _too_deep(f"{path}: line {line}")
    try:
        values = tomllib.loads(text)
    except RecursionError:
        raise _too_deep(str(path)) from None
    except ValueError as error:
        raise _not_toml(text, path, str(error)) from None
    for name, value in values.items():
        _check_sizes(value, f"{path}: {name[:60]}", 1)
    return values


def locate(name: str, shipped: Path, kind: str) -> Path:
    """A user's file, or the shipped file of that name."""
    shipped_files = {file.stem: file for file in shipped.glob("*.toml")}
    if name in shipped_files and not Path(name).is_file():
        return shipped_files[name]
    if os.path.exists(name):  # noqa: PTH110 (Path's can raise)
        return Path(name)
    raise BadInput(f"{name[:200]}: no such file or shipped {kind}", nearest(Path(name).stem[:40], shipped_files))


def _keys(model: type[BaseModel]) -> list[str]:
    """List a model's keys. A key inside a table is dotted, as `contrast.label` is."""
    keys = list(model.model_fields)
    for name, field in model.model_fields.items():
        for kind in (field.annotation, *get_args(field.annotation)):
            if isinstance(kind, type) and issubclass(kind, BaseModel):
                keys += [f"{name}.{key}" for key in kind.model_fields]
    return keys


def _explain_fault(fault: Mapping[str, Any]) -> BadValue:
    """Turn one of pydantic's faults into a cause and a fix for the user."""
    context = fault.get("ctx", {})
    if isinstance(context.get("error"), BadValue):
        return context["error"]  # type: ignore[no-any-return]
    value = reprlib.repr(fault["input"])
    if fault["type"] in _FAULTS:
        return BadValue(*(text.format(value=value, **context) for text in _FAULTS[fault["type"]]))
    return BadValue(f"{value} is not {_KINDS.get(fault['type'].partition('_')[0], 'valid')}")


def validate(model: type[M], values: Mapping[str, Any], where: Callable[[str], str]) -> M:
    """Build a model, or explain its first fault. `where` says where a key came from."""
    try:
        return model.model_validate(values)
    except ValidationError as errors:
        # Report an unknown key first and a missing key last: a misplaced key causes both, and is the real fault.
        error = min(errors.errors(), key=lambda fault: (fault["type"] != "extra_forbidden", fault["type"] == "missing"))
    location = [str(part)[:60] for part in error["loc"]]
    key = ".".join(location)
    cause = _explain_fault(error)
    fix = cause.fix or "correct it as docs/reference.md describes"
    is_unknown = error["type"] == "extra_forbidden"
    if is_unknown:
        fix = nearest(OTHER_NAMES.get(key, key), _keys(model))
    # A key that is added at the end of a file lands in its last table.
    if (is_unknown or "[key]" in location) and location[1:] and location[1] in model.model_fields:
        fix = f"move {location[1]} above the [{location[0]}] line: every key below that line belongs to the table"
    raise BadInput(f"{where(key)}: {cause.message}", fix)


def read_plan(name: str) -> tuple[dict[str, Any], str]:
    """A plan file's values, and the name by which errors refer to it."""
    path = locate(name, paths.PLANS, "plan")
    values = parse_toml(read_text(path, MAX_TOML_BYTES), path)
    if all(value == {} for value in values.values()):
        raise BadInput(
            f"{path}: the plan sets nothing", "check that the file was saved; for the defaults, give no plan"
        )

    def beside_the_plan(name: Any) -> Any:
        """Prefer a file in the plan's own folder, so that the plan works from any directory."""
        is_there = isinstance(name, str) and os.path.isfile(path.parent / name)  # noqa: PTH113 (Path's can raise)
        return str(path.parent / name) if is_there else name

    for key, value in values.items():
        if plain_key(key) in ("workload", "gpg_key", "disk", "user_data"):
            values[key] = beside_the_plan(value)
    if isinstance(vary := values.get("vary"), dict):
        for key in vary.keys() & {"workload", "disk"}:
            with suppress(BadValue):
                vary[key] = [beside_the_plan(name) for name in levels_in(vary[key])]
    return values, str(path)
