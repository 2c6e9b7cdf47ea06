"""What a run already holds."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Self

from lab.plan.schedule import Block
from lab.results.point import Point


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
