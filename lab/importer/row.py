"""A row on its way from a file into a run."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any, Self

from pydantic import ValidationError

from lab.errors import BadInput, BadValue
from lab.plan.arms import Arm, Contrast, fix_contrast
from lab.plan.factors import FACTORS, Level
from lab.results.export import GRID
from lab.results.point import Point

_APART = "import each into its own folder and give both to `report`, or empty the contrast column"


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


def contrast_of(questions: Mapping[Contrast, str]) -> Contrast:
    """`questions` says where each was asked."""
    if len(questions) > 1:
        raise BadInput(f"{list(questions.values())[1]}: the rows come from runs that ask different questions", _APART)
    return next(iter(questions), Contrast())


def require_same(stored: Contrast, asked: Contrast, points: Sequence[Point], where: str) -> None:
    """A run that names no contrast compares the arms that its rows suggest."""
    if stored == Contrast():
        arms = fix_contrast(stored, {point.label: point.ksm for point in points}, (), (), ())
        stored = asked.model_copy(
            update={key: getattr(arms, key) for key in ("label", "baseline") if getattr(asked, key)}
        )
    if asked != stored:
        theirs, ours = (one.model_dump_json(exclude_none=True)[:200] for one in (asked, stored))
        raise BadInput(f"{where}: its contrast is {theirs}, but that of the run is {ours}", _APART)


# Tells the user what was left out or assumed.
Note = Callable[[str], None]


@dataclass(frozen=True)
class Labels:
    """What the command line says about files that do not say it themselves."""

    vms: int | None = None
    ksm: Arm | None = None
    decimal_mark: str | None = None
    concurrency: int | None = None

    @property
    def given(self) -> dict[str, Any]:
        return {key: value for key, value in (("vms", self.vms), ("ksm", self.ksm)) if value is not None}

    def apply(self, values: dict[str, Any], where: str) -> None:
        stated = [(key, key, value) for key, value in self.given.items()]
        if self.concurrency:
            key = "clients" if values.get("tool") == "siege" or values.get("clients") else "concurrency"
            stated.append((key, "concurrency", self.concurrency))
        for key, flag, value in stated:
            if values.get(key) not in (None, value):
                raise BadInput(f"{where}: {key} is {values[key]}, but --{flag} says {value}", f"leave out --{flag}")
            values[key] = value


@dataclass(frozen=True, slots=True)
class Row:
    where: str
    values: dict[str, Any]
    question: Question = field(default_factory=Question)
