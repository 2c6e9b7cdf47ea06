"""Reading plans and other TOML files, with errors that name the file and the key."""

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
from lab.plan.factors import FACTORS, LISTED
from lab.plan.model import OTHER_NAMES, Plan
from lab.plan.values import levels_in

_SWITCHES = {"true": "true", "yes": "true", "on": "true", "false": "false", "no": "false", "off": "false"}
_QUOTES = 'text and ranges need quotes: vms = "1-12"'


def _for_value(key: str, value: str) -> str:
    name = key.rpartition(".")[2].replace("-", "_")
    kind = repr(field.annotation) if (field := Plan.model_fields.get(name)) else ""
    is_number = not re.search("tuple|str", kind) and bool(re.search("int|float", kind))
    words = re.findall(r"[^\s,\[\]]+", value.lower())
    if not value or value.lower() in ("none", "null", "nil"):
        return "give it a value, or remove the line to leave it unset"
    if words and all(word in _SWITCHES for word in words) and not re.search("tuple|str", kind):
        spelt = ", ".join(_SWITCHES[word] for word in words)
        return f"a switch is written true or false, in lower case: {key} = {spelt if len(words) == 1 else f'[{spelt}]'}"
    if "\\" in value and value.startswith('"'):
        return "put a path with backslashes in single quotes"
    if re.search(r"\s(//|;)|;$", value):
        return "a comment starts with #, and a line needs no semicolon"
    if value.count("[") != value.count("]") or value.count('"') % 2:
        return "close the bracket or the quote"
    if is_number:
        return (
            "write the number alone, with no leading zero or thousands mark, and a point before any decimals."
            ' With a unit it needs quotes: "30s", "1G"'
        )
    if '"' in value or "'" in value:
        return 'a list has brackets, and commas between its items: ksm = ["off", "merged"]'
    return f'text and ranges need quotes: {key} = "{value.strip("[]")}"' if len(value) < 60 else _QUOTES


def advice(text: str, error: str) -> str:
    """`error` is tomllib's, which names the line."""
    lines = text.rstrip().split("\n")
    place = re.search(r"\(at line (\d+),", error)
    line = lines[min(int(place[1]), len(lines)) - 1 if place else -1].strip(" \t")[:500]
    if re.search("Cannot (overwrite|declare|redefine|mutate)|Duplicate", error):
        return "give each key and each [table] once: change the earlier line instead"
    if "integer string conversion" in error:
        return "a number has too many digits: shorten it"
    if re.search("Unclosed|Unterminated", error) and not re.match(r"[\w.-]+\s*=", line):
        return "close the bracket or the quote, and put commas between a list's items"
    if re.search("[\u2018\u2019\u201c\u201d\u201e]", line):
        return 'use straight quotes ("), not the curly ones of a word processor'
    if re.search("[\u00a0\u2000-\u200d\u202f\ufeff]", re.sub(r'"[^"]*"', "", line)):
        return "that line has a no-break or invisible space, as text from a web page does: type its spaces again"
    if line.startswith("```"):
        return "remove the ``` lines, which came with the text from a page"
    if line.startswith(("//", ";")):
        return "a comment starts with #"
    if match := re.fullmatch(r"([\w.-]+)\s*=\s*(.*?)(?:\s*#[^\"']*)?", line):
        if "Unclosed array" in error and place and not match[2].startswith("["):
            return "close the bracket of the list above that line"
        return _for_value(match[1], match[2])
    if re.fullmatch(r"(?i)(true|false),?", line):
        return "a switch is written true or false, in lower case"
    return "write each setting as KEY = VALUE, a table as [NAME], and a comment after #"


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
    # Slow to import, and most commands read no such file.
    from bs4.dammit import UnicodeDammit

    text = UnicodeDammit(data, user_encodings=["utf-8", "cp1252"]).unicode_markup or ""
    return re.sub(r"\r+\n|\r", "\n", text.replace("\0", ""))


def _too_deep(where: str) -> BadInput:
    return BadInput(
        f"{where}: nested deeper than the limit of {MAX_TOML_DEPTH} levels", "write each setting as KEY = VALUE"
    )


def _check_sizes(value: Any, where: str, depth: int) -> None:
    if depth > MAX_TOML_DEPTH:
        raise _too_deep(where)
    if isinstance(value, int) and value.bit_length() > 64:
        raise BadInput(f"{where}: the number is larger than TOML's limit of 64 bits", "give a smaller one")
    for item in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        _check_sizes(item, where, depth + 1)


def parse_toml(text: str, path: Path) -> dict[str, Any]:
    if key := _ENDLESS_KEY.search(text):
        line = text.count("\n", 0, key.start()) + 1
        raise _too_deep(f"{path}: line {line}")
    try:
        values = tomllib.loads(text)
    except RecursionError:
        raise _too_deep(str(path)) from None
    except ValueError as error:
        cause = re.sub(r"; use sys\..*", "", str(error))
        raise BadInput(f"{path}: not valid TOML: {cause[-200:]}", advice(text, str(error))) from None
    for name, value in values.items():
        _check_sizes(value, f"{path}: {name[:60]}", 1)
    return values


def locate(name: str, shipped: Path, kind: str) -> Path:
    """A user's file, or the shipped file of that name."""
    names = {file.stem: file for file in shipped.glob("*.toml")}
    if name in names and not Path(name).is_file():
        return names[name]
    try:
        if Path(name).exists():
            return Path(name)
    except (OSError, ValueError):
        pass
    raise BadInput(f"{name[:200]}: no such file or shipped {kind}", nearest(Path(name).stem[:40], names))


def _tables(model: type[BaseModel]) -> dict[str, type[BaseModel]]:
    return {
        key: kind
        for key, field in model.model_fields.items()
        for kind in (field.annotation, *get_args(field.annotation))
        if isinstance(kind, type) and issubclass(kind, BaseModel)
    }


def _move_up(key: str, table: str) -> str:
    return f"move {key} above the [{table}] line: every key below that line belongs to the table"


def _unknown_key(model: type[BaseModel], location: tuple[int | str, ...], source: str) -> BadInput:
    *tables, key = (str(part)[:60] for part in location)
    own, name = model, key.lower().replace("-", "_")
    for table in tables:
        own = _tables(own)[table]
    if tables and name in model.model_fields:
        fix = f"leave out '{tables[0]}.'" if source.startswith("--") else _move_up(key, tables[0])
        return BadInput(f"{source}: {key} is a key of the {model.__name__.lower()}, not of [{tables[0]}]", fix)
    if homes := [table for table, kind in _tables(own).items() if name in kind.model_fields]:
        fix = f"write it as {homes[0]}.{name}" + (
            f", or below a [{homes[0]}] line" if not source.startswith("--") else ""
        )
        return BadInput(f"{source}: unknown key here; it is a key of [{homes[0]}]", fix)
    key = OTHER_NAMES.get(name, key)
    fix, outer = nearest(key, own.model_fields), nearest(key, model.model_fields)
    if tables and not fix.startswith("did you") and outer.startswith("did you"):
        fix += f"; or, above the [{tables[0]}] line, {outer}"
    return BadInput(f"{source}: unknown key", fix)


def _in_our_words(fault: Mapping[str, Any]) -> BadValue:
    context = fault.get("ctx", {})
    if isinstance(context.get("error"), BadValue):
        return BadValue(context["error"].message, context["error"].fix)
    value = reprlib.repr(fault["input"])
    if fault["type"] in _FAULTS:
        return BadValue(*(text.format(value=value, **context) for text in _FAULTS[fault["type"]]))
    return BadValue(f"{value} is not {_KINDS.get(fault['type'].partition('_')[0], 'valid')}")


def validate(model: type[M], values: Mapping[str, Any], where: Callable[[str], str]) -> M:
    """Build a model, or explain its first fault. `where` says where a key came from."""
    try:
        return model.model_validate(values)
    except ValidationError as errors:
        # A key in the wrong place also shows as missing from the right one.
        error = min(errors.errors(), key=lambda fault: (fault["type"] != "extra_forbidden", fault["type"] == "missing"))
    location = error["loc"]
    source = where(".".join(str(part)[:60] for part in location))
    if error["type"] == "extra_forbidden":
        raise _unknown_key(model, location, source)
    cause = _in_our_words(error)
    message, fix = cause.message, cause.fix
    if location[-1:] == ("[key]",) and location[-2] in model.model_fields:
        fix = _move_up(str(location[-2]), ".".join(map(str, location[:-2])))
    elif not fix and (shared := re.match(r"contrast\.(\w+): ", message)):
        fix = f"add it to the plan's own {shared[1]}, which stands above the [contrast] line"
    raise BadInput(f"{source}: {message}", fix or "correct it as docs/reference.md describes")


def _refuse_strays(vary: Mapping[str, Any], path: Path) -> None:
    """A setting that was added at the end of a file, and so landed in [vary]."""
    for key, value in vary.items():
        name = key.lower().replace("-", "_")
        has_levels = isinstance(value, list) or (name in FACTORS and isinstance(value, str) and "," in value)
        if name in ("vms", "ksm") or (name in Plan.model_fields and name not in LISTED and not has_levels):
            fix = _move_up(key, "vary") + ("; or give it two levels or more" if name in FACTORS else "")
            raise BadInput(f"{path}: vary.{key}: {key} is set as a key of the plan would be, but in [vary]", fix)


def read_plan(name: str) -> tuple[dict[str, Any], str]:
    """A plan file's values, and the name by which errors refer to it."""
    path = locate(name, paths.PLANS, "plan")
    values: dict[str, Any] = {}
    for key, value in parse_toml(read_text(path, MAX_TOML_BYTES), path).items():
        if key.replace("-", "_") in values:
            raise BadInput(f"{path}: {key[:60]}: given twice, with dashes and with underscores", "keep one")
        values[key.replace("-", "_")] = value
    if all(value == {} for value in values.values()):
        raise BadInput(
            f"{path}: the plan sets nothing", "check that the file was saved; for the defaults, give no plan"
        )

    def beside_the_plan(name: Any) -> Any:
        is_there = isinstance(name, str) and os.path.isfile(path.parent / name)  # noqa: PTH113 (Path's can raise)
        return str(path.parent / name) if is_there else name

    values |= {
        key: beside_the_plan(values[key]) for key in ("workload", "gpg_key", "disk", "user_data") if key in values
    }
    if isinstance(vary := values.get("vary"), dict):
        _refuse_strays(vary, path)
        for key in vary.keys() & {"workload", "disk"}:
            with suppress(BadValue):
                vary[key] = [beside_the_plan(name) for name in levels_in(vary[key])]
    return values, str(path)
