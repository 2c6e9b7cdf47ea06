"""Open a lesson's saved JSON, to be played."""

import json
from pathlib import Path

from lab import paths
from lab.errors import BadInput, BadValue
from lab.lessons.cache_slides import CacheFigures
from lab.lessons.slides import FORMAT, Recording
from lab.plan.files import read_text
from lab.results.stored import explain

MAX_RECORDING_BYTES = 32 << 20


def _parse(name: str, text: str) -> Recording:
    values = json.loads(text)
    if not isinstance(values, dict) or values.get("lesson") != name:
        raise BadValue(f"it does not say that its lesson is {name}")
    if type(values.get("format")) is int and values["format"] > FORMAT:
        raise BadValue("it comes from a newer ksmlab")
    # `--out` draws the cache lesson's chart from its figures, so those must be sound too.
    if name == "cache":
        CacheFigures.model_validate(values, strict=True)
    return Recording.model_validate_json(json.dumps(values | {"replay": True}, allow_nan=False))


def load(name: str, path: Path | None) -> Recording:
    """The recording at `path`, or else the shipped one."""
    path = path or paths.RECORDINGS / "recorded-lessons" / f"{name}.json"
    try:
        return _parse(name, read_text(path, MAX_RECORDING_BYTES))
    except (ValueError, RecursionError) as error:
        raise BadInput(
            f"{path} is not a recording of this lesson: {explain(error)}",
            f"make one as root, with: ksmlab lesson {name} --json > FILE",
        ) from None
