"""Which numbers of VMs a line of a density run still has to try, given its rows so far.

Its wall is the smallest number that does not fit.
"""

from lab.plan.experiment import Experiment, PlannedSetting
from lab.plan.schedule import Block, Line
from lab.results.row import FailedBy, Row
from lab.sweep.history import History

# Among a plan's own counts: while VMs that stall still serve, so many more show how their speed falls.
COUNTS_PAST_THE_WALL = 2


def blocks_left(experiment: Experiment, line: Line, history: History, *, guess: bool = False) -> list[Block]:
    """The next block first. A search knows only that one, and with `guess` adds those that are likely to follow."""
    blocks = [line.block(vms) for vms in line.setting.plan.vms]
    rows = {block.vms: row for block in blocks for row in history.valid_rows(block)}
    if not experiment.finds_the_wall:
        return [block for block in _up_to_the_wall(blocks, rows) if block.vms not in rows]
    # A count that has only invalid rows must be settled first: no larger one could be said to fit.
    for block in blocks:
        if history.last_attempt(block) and block.vms not in rows:
            return [block]
    vms = _next_count(line.setting, rows)
    if vms is None:
        return []
    has_wall = not all(row.fits for row in rows.values())
    last = likely_count(experiment, line.setting, line.label) + 1 if guess and not has_wall else vms
    return blocks[vms - 1 : max(vms, last)]


def _up_to_the_wall(blocks: list[Block], rows: dict[int, Row]) -> list[Block]:
    end = len(blocks)
    for place, block in enumerate(blocks, 1):
        cause = rows[block.vms].failed_by if block.vms in rows else None
        if cause is FailedBy.STALLED:
            end = min(end, place + COUNTS_PAST_THE_WALL)
        elif cause:
            end = min(end, place)
    return blocks[:end]


def _next_count(setting: PlannedSetting, rows: dict[int, Row]) -> int | None:
    """Skip the counts that plainly fit, and go one by one near the wall. None at the wall, or at the plan's bound."""
    bound = max(setting.plan.vms)
    wall = min((vms for vms, row in rows.items() if not row.fits), default=None)
    fitting = max((vms for vms in rows if wall is None or vms < wall), default=0)
    if fitting == bound or fitting + 1 == wall:
        return None
    if wall or not fitting:
        return fitting + 1
    # A further VM takes no more than the first did, which shared nothing. At most doubling leaves a line to draw.
    free_mib = (setting.plan.ram_limit or 0) - (rows[fitting].limited_mib or 0)
    room = int(free_mib / (rows[1].limited_mib or setting.memory_mib))
    return min(bound, fitting + max(1, min(room, fitting)))


def likely_count(experiment: Experiment, setting: PlannedSetting, label: str) -> int:
    """For the estimate of the time alone: VMs at their full size, or twice as many if they are merged."""
    plan = setting.plan
    if not experiment.finds_the_wall:
        return max(plan.vms)
    unmerged = max(1, (plan.ram_limit or 0) // setting.memory_mib)
    return min(max(plan.vms), 2 * unmerged if plan.states[label].treatment.shares else unmerged)
