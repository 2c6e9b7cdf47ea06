"""Reading plans and other TOML files, with errors that name the file and the key."""

import os
import re
import tomllib
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, get_args

from bs4.dammit import UnicodeDammit
from pydantic import BaseModel, ValidationError

from lab import paths
from lab.errors import BadInput, BadValue, nearest
from lab.plan.values import levels_in

M = TypeVar("M", bound=BaseModel)
MAX_TOML_BYTES = 1 << 20


def read_text(path: Path, limit_bytes: int) -> str:
    """A user's text file: Unicode or Windows-1252, with any line ending."""
    try:
        with path.open("rb") as file:
            data = file.read(limit_bytes + 1)
    except OSError as error:
        raise BadInput(f"{path}: {error.strerror}", "give the path of a readable file") from None
    if len(data) > limit_bytes:
        raise BadInput(f"{path}: larger than the limit of {limit_bytes >> 20} MiB", "give a smaller file")
    text = UnicodeDammit(data, user_encodings=["utf-8", "cp1252"]).unicode_markup or ""
    return re.sub(r"\r+\n|\r", "\n", text.replace("\0", ""))


def parse_toml(text: str, path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise BadInput(f"{path}: not valid TOML: {error}", 'text and ranges need quotes: vms = "1-12"') from None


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


def _keys_at(model: type[BaseModel], location: tuple[int | str, ...]) -> list[str]:
    for key in location:
        annotation = model.model_fields[str(key)].annotation
        model = next(t for t in (annotation, *get_args(annotation)) if isinstance(t, type) and issubclass(t, BaseModel))
    return list(model.model_fields)


def validate(model: type[M], values: Mapping[str, Any], where: Callable[[str], str]) -> M:
    """Build a model, or explain its first fault. `where` says where a key came from."""
    try:
        return model.model_validate(values)
    except ValidationError as errors:
        error = min(errors.errors(), key=lambda fault: fault["type"] != "extra_forbidden")
    location = error["loc"]
    source = where(".".join(str(part)[:60] for part in location))
    if error["type"] == "extra_forbidden":
        raise BadInput(f"{source}: unknown key", nearest(str(location[-1])[:60], _keys_at(model, location[:-1])))
    cause = error.get("ctx", {}).get("error")
    message, fix = (cause.message, cause.fix) if isinstance(cause, BadValue) else (error["msg"], None)
    if error["type"] not in ("value_error", "missing"):
        message = f"{message[0].lower()}{message[1:]}, not {repr(error['input'])[:60]}"
    raise BadInput(f"{source}: {message}", fix or "correct it as docs/reference.md describes")


def read_plan(name: str) -> tuple[dict[str, Any], str]:
    """A plan file's values, and the name by which errors refer to it."""
    path = locate(name, paths.PLANS, "plan")
    values: dict[str, Any] = {}
    for key, value in parse_toml(read_text(path, MAX_TOML_BYTES), path).items():
        if key.replace("-", "_") in values:
            raise BadInput(f"{path}: {key}: given twice, with dashes and with underscores", "keep one")
        values[key.replace("-", "_")] = value

    def beside_the_plan(name: Any) -> Any:
        is_there = isinstance(name, str) and os.path.isfile(path.parent / name)  # noqa: PTH113 (Path's can raise)
        return str(path.parent / name) if is_there else name

    values |= {key: beside_the_plan(values[key]) for key in ("workload", "gpg_key") if key in values}
    if isinstance(vary := values.get("vary"), dict) and "workload" in vary:
        with suppress(BadValue):
            vary["workload"] = [beside_the_plan(name) for name in levels_in(vary["workload"])]
    return values, str(path)
