"""What a run already holds."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Self

from lab.plan.experiment import Cell, Experiment
from lab.plan.schedule import Block
from lab.results.point import Point
from lab.results.ramp import read_ramps
from lab.results.run import Run


@dataclass
class History:
    # By block: the number of its last attempt, and the labels that have a valid row.
    attempts: dict[int, int] = field(default_factory=dict)
    valid: dict[int, set[str]] = field(default_factory=dict)
    boots: int = 0

    def add(self, points: Iterable[Point]) -> Self:
        for point in points:
            block = point.block or 0
            self.attempts[block] = max(self.attempts.get(block, 0), point.attempt or 0)
            self.boots = max(self.boots, point.boot or 0)
            if point.valid:
                self.valid.setdefault(block, set()).add(point.label)
        return self

    def unfinished(self, blocks: Iterable[Block]) -> list[Block]:
        return [block for block in blocks if self.valid.get(block.number) != set(block.labels)]


def missing_ramps(experiment: Experiment, run: Run | None) -> list[Cell]:
    """A run that began in a release without ramps gets none."""
    if not (run.info.plan.get("ramp_limit_seconds") if run else experiment.plan.ramp_limit_seconds):
        return []
    done = [ramp.levels for ramp in read_ramps(run.folder)] if run else []
    return [cell for cell in experiment.ramp_cells if cell.idle_levels not in done]
