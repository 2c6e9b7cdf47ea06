"""Runs as one tidy table, in CSV or JSON.

Every field of `Row` is a column. A column that is computed instead is named in DERIVED, and gets its value in `rows`.
`import` passes those by. Describe a new one in docs/report.md, and update the snapshots of tests/results.
"""

import csv
import io
import itertools
import json
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from pydantic import TypeAdapter

from lab.plan.factors import Level
from lab.results.row import Row
from lab.results.run import Run
from lab.results.settings import Setting, planned_grid

_FIELDS = tuple(Row.model_fields)
# Release 1's columns keep their places, so every later one comes after `contrast`.
_RELEASED = _FIELDS.index("source") + 1
# No row stores these: they follow from it and its run.
DERIVED = ("fleet_mib", "configured_mib")
COLUMNS = (*_FIELDS[:_RELEASED], "contrast", "run", "vary", *_FIELDS[_RELEASED:], *DERIVED)
GRID = TypeAdapter(dict[str, list[Level]])
LIST_SEPARATOR = " | "
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n", "'")
# The column `seconds` is how long the load took, not how long it was meant to.
_RENAMED = {"seconds": "planned_seconds"}


def labels_of(runs: Sequence[Run]) -> list[str]:
    """Each run's folder name, with as many of the folders above it as tell it from the others."""
    paths = [run.folder.resolve().parts[1:] for run in runs]
    labels = []
    seen = Counter[tuple[str, ...]]()
    for path in paths:
        others = set(paths) - {path}
        depth = 1
        while any(path[-depth:] == other[-depth:] for other in others):
            depth += 1
        seen[path] += 1
        label = "/".join(path[-depth:])
        labels.append(f"{label} ({seen[path]})" if paths.count(path) > 1 else label)
    return labels


def _plan_keys(run: Run, setting: Setting) -> dict[str, Any]:
    """The plan's keys under one setting, but for those that have a column in every export."""
    keys = {_RENAMED.get(key, key): value for key, value in run.info.plan.items() if key != "description"}
    keys |= setting.levels(run.info.grid)
    keys["memory"] = run.info.guest_mib(setting)
    return {key: value for key, value in keys.items() if key not in COLUMNS}


def rows(*runs: Run) -> Iterator[dict[str, Any]]:
    """Yields the table's rows, which all have the same keys.

    Each carries its run's contrast and grid, so that importing it asks the same question.
    """
    # The runs are read twice, since the header needs every row, and a large run's rows need not fit in memory.
    unknown_keys: dict[str, Any] = {}
    plans: dict[tuple[Run, Setting], dict[str, Any]] = {}
    for run in runs:
        for row in run:
            unknown_keys |= row.model_extra or {}
            plans[run, run.info.setting_of(row)] = {}
    plans = {place: _plan_keys(*place) for place in plans}
    # A plan key gets a column only if it tells some of the rows apart.
    keys = dict.fromkeys(itertools.chain.from_iterable(plans.values()))
    differing = [key for key in keys if len({repr(plan.get(key)) for plan in plans.values()}) > 1]
    columns = dict.fromkeys([*COLUMNS, *differing, *unknown_keys])

    for run, label in zip(runs, labels_of(runs), strict=True):
        contrast = run.info.contrast.model_dump(mode="json", exclude_none=True)
        question = {"contrast": contrast or None, "vary": planned_grid(run.info.plan) or None}
        for row in run:
            plan = plans[run, run.info.setting_of(row)]
            values = plan | row.model_dump(mode="json") | question
            values["fleet_mib"] = None if row.fleet_mib is None else round(row.fleet_mib, 2)
            values["configured_mib"] = plan["memory"]
            # Rows that were imported from a table of several runs stay apart.
            values["run"] = f"{label}/{values['run']}" if values.get("run") else label
            yield {key: values.get(key) for key in columns}


def cell_text(value: Any) -> str:
    if value is None:
        return ""
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        value = LIST_SEPARATOR.join(value)
    if not isinstance(value, str):
        return json.dumps(value)
    # A spreadsheet would run text that starts like a formula. The apostrophe makes it text; import takes it off.
    return f"'{value}" if value.startswith(FORMULA_STARTS) or value.lstrip().startswith(FORMULA_STARTS) else value


def as_csv(table: Iterator[dict[str, Any]], columns_if_empty: Sequence[str] = COLUMNS) -> str:
    out = io.StringIO()
    writer = csv.writer(out, lineterminator="\n")
    first = list(itertools.islice(table, 1))
    writer.writerow(map(cell_text, first[0] if first else columns_if_empty))
    writer.writerows(map(cell_text, row.values()) for row in itertools.chain(first, table))
    return out.getvalue()


def as_json(table: Iterator[dict[str, Any]]) -> str:
    return "[" + ",".join("\n" + json.dumps(row) for row in table) + "\n]\n"
