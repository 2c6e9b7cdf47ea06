"""A row on its way from a file into a run."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any, Self

from pydantic import ValidationError

from lab.errors import BadInput, BadValue
from lab.importer.headings import KEY_COLUMNS, Heading
from lab.plan.factors import FACTORS, Level
from lab.plan.states import Contrast, State, fix_contrast
from lab.results.export import GRID
from lab.results.row import Row


@dataclass(frozen=True)
class Question:
    """The contrast and the grid that `export` writes on every row. A user's own table leaves them open."""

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


def require_one_contrast(asked: Mapping[Contrast, str], rows: Sequence[Row]) -> None:
    """Refuses files that ask different questions. `asked` says where each contrast stands.

    A contrast that names no states compares those that the rows suggest.
    """
    states = {row.label: row.ksm for row in rows}
    places = {fix_contrast(contrast, states, (), (), ()): where for contrast, where in asked.items()}
    if len(places) > 1:
        raise BadInput(
            f"{' and '.join(places.values())} ask different questions: their contrasts differ",
            "import each into its own folder and give both to `report`, or empty the contrast column",
        )


# Tells the user what was left out or assumed.
Note = Callable[[str], None]


@dataclass(frozen=True)
class Labels:
    """What the command line says about files that do not say it themselves."""

    vms: int | None = None
    ksm: State | None = None
    decimal_mark: str | None = None
    concurrency: int | None = None
    # What --column says, by the heading in lower case.
    columns: Mapping[str, Heading] = field(default_factory=dict)

    @property
    def required(self) -> set[str]:
        """The columns that a table must have, since no flag stands in for them."""
        return {key for key in KEY_COLUMNS if not getattr(self, key, None)}

    def apply(self, values: dict[str, Any], where: str) -> None:
        """Fills in what the flags say, and refuses a value of the file's that contradicts them."""
        for flag in ("vms", "ksm", "concurrency"):
            value = getattr(self, flag)
            if value is None:
                continue
            key = flag
            if flag == "concurrency" and (values.get("tool") == "siege" or values.get("clients")):
                key = "clients"
            if values.get(key) not in (None, value):
                raise BadInput(f"{where}: {key} is {values[key]}, but --{flag} says {value}", f"leave out --{flag}")
            values[key] = value


@dataclass(frozen=True, slots=True)
class Entry:
    """One measurement as a file gives it, before it is checked and numbered and so becomes a Row."""

    where: str
    values: dict[str, Any]
    question: Question = field(default_factory=Question)
    # The heading or the remark under which it stands, without any "Run 2".
    title: str = ""
