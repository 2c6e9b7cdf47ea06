"""A run's rows as CSV or JSON."""

import csv
import json
from collections.abc import Iterator
from typing import Any, TextIO

from lab.results.point import Point
from lab.results.run import Run

COLUMNS = (*Point.model_fields, "contrast")
LIST_SEPARATOR = " | "
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n", "'")


def rows(run: Run) -> Iterator[dict[str, Any]]:
    """Each row carries the plan's contrast, so that importing the rows asks the same question."""
    contrast = run.info.contrast.model_dump(mode="json", exclude_none=True) or None
    return (point.model_dump(mode="json") | {"contrast": contrast} for point in run)


def cell_text(value: Any) -> str:
    if value is None:
        return ""
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        value = LIST_SEPARATOR.join(value)
    if not isinstance(value, str):
        return json.dumps(value)
    # A spreadsheet would run text that starts like a formula. The apostrophe makes it text; import takes it off.
    return f"'{value}" if value.startswith(FORMULA_STARTS) or value.lstrip().startswith(FORMULA_STARTS) else value


def write_csv(run: Run, out: TextIO) -> None:
    writer = csv.writer(out, lineterminator="\n")
    writer.writerow(COLUMNS)
    writer.writerows([cell_text(row[column]) for column in COLUMNS] for row in rows(run))


def write_json(run: Run, out: TextIO) -> None:
    out.write("[" + ",".join("\n" + json.dumps(row) for row in rows(run)) + "\n]\n")
