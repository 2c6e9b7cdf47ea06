"""What a table asks: its contrast, and which of its columns are factors."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import Self

from pydantic import ValidationError

from lab.errors import BadValue
from lab.importer import cells
from lab.importer.sheet import Sheet
from lab.plan.contrast import Contrast
from lab.plan.factors import FACTORS, Level
from lab.results.export import GRID


@dataclass(frozen=True)
class Question:
    """As `export` writes it on every row. A user's own table leaves it open."""

    contrast: Contrast | None = None
    grid: Mapping[str, list[Level]] = field(default_factory=dict)

    @classmethod
    @cache
    def read(cls, contrast: str, vary: str) -> Self:
        try:
            asked = Contrast.model_validate_json(contrast) if contrast else None
            grid = GRID.validate_json(vary or "{}")
        except ValidationError:
            raise BadValue("the contrast or vary is not as `export` wrote it", "remove that column") from None
        return cls(asked, {key: levels for key, levels in grid.items() if key in FACTORS and levels})


def joined_grid(questions: Iterable[Question]) -> dict[str, list[Level]]:
    grid: dict[str, list[Level]] = {}
    for question in questions:
        for key, levels in question.grid.items():
            grid[key] = list(dict.fromkeys([*grid.get(key, ()), *levels]))
    return grid


def _is_a_setting(sheet: Sheet, column: str) -> bool:
    """Arms are compared under a setting, so a column in which no two of them agree holds something measured."""
    arms: dict[str, set[str]] = {}
    for _, row in sheet.rows:
        arms.setdefault(row.get(column, ""), set()).add(f"{row.get('ksm')} {row.get('label')}".lower())
    return sum(len(found) > 1 for found in arms.values()) * 2 > len(arms)


def ignored_columns(sheet: Sheet) -> set[str]:
    """In a user's own table, `run` may be the repeat and `memory` what the guests used."""
    header = {column for _, row in sheet.rows for column in row}
    if {"contrast", "vary"} <= header:
        return {"run"} if len({row.get("run") for _, row in sheet.rows}) == 1 else set()
    return {"run", "vary"} | {key for key in cells.EXTRA_FACTORS if key in header and not _is_a_setting(sheet, key)}
