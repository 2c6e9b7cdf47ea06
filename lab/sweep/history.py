"""What a run holds so far. What is left to do follows from this alone, so a resumed run is no special case."""

from collections import defaultdict
from collections.abc import Iterable

from lab.plan.experiment import PlannedSetting
from lab.plan.schedule import Block
from lab.results.row import FailedIn, Row


class History:
    def __init__(self, rows: Iterable[Row] = ()) -> None:
        self._by_block: dict[int | None, list[Row]] = defaultdict(list)
        self.last_boot = 0
        for row in rows:
            self.add(row)

    def add(self, row: Row) -> None:
        self._by_block[row.block].append(row)
        self.last_boot = max(self.last_boot, row.boot or 0)

    def last_attempt(self, block: Block) -> int:
        return max((row.attempt or 0 for row in self._by_block[block.number]), default=0)

    def valid_rows(self, block: Block) -> list[Row]:
        """Those of its last attempt, which has replaced the earlier ones."""
        last = self.last_attempt(block)
        return [row for row in self._by_block[block.number] if row.valid and row.attempt == last]

    def is_finished(self, block: Block) -> bool:
        return {row.label for row in self.valid_rows(block)} == set(block.labels)

    def has_booted(self, setting: PlannedSetting) -> bool:
        """Whether VMs like this setting's have ever been ready to measure."""
        rows = (row for own in self._by_block.values() for row in own if row.failed_in is not FailedIn.BOOT)
        return any(setting.fleet_levels.items() <= row.levels.items() for row in rows)
