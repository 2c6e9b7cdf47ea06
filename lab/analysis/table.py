"""A run's rows, arranged so that only like is compared with like."""

import math
import statistics
from collections.abc import Iterable, Mapping, Sequence
from enum import StrEnum

from lab.analysis.intervals import Kind, Pair
from lab.errors import BadInput
from lab.plan.states import State
from lab.plan.values import Pairing
from lab.results.row import Row
from lab.results.run import RunInfo
from lab.results.settings import Setting
from lab.words import counted


class Measure(StrEnum):
    SPEED = "rps"
    GUEST_CPU = "guest_cpu_ms_per_request"
    P99 = "p99_ms"
    # The whole QEMU processes, the balancer's too, and KSM's bookkeeping.
    FLEET = "fleet_mib"
    # The slope of FLEET against the count.
    NEXT_GUEST = "next_guest_mib"
    # FLEET's two parts: the guests' RAM with KSM's bookkeeping, and the rest of their QEMUs.
    RAM = "ram_mib"
    QEMU = "qemu_mib"
    # FLEET without the balancer.
    WEB = "web_mib"
    # A state's speed over its baseline's, so that a level's effect on it is the level's influence on KSM's effect.
    SPEED_RATIO = "rps_ratio"

    @property
    def kind(self) -> Kind:
        return Kind.DIFFERENCE if self.endswith("_mib") else Kind.RATIO


# Under twins a row also holds these for the baseline's slices that it was interleaved with.
TIMED = (Measure.SPEED, Measure.GUEST_CPU, Measure.P99)


def _log(value: float | None) -> float | None:
    return math.log(value) if value is not None and value > 0 else None


def scaled(row: Row, measure: Measure) -> float | None:
    """The row's value on the scale on which effects add: a logarithm, where the effect is a ratio."""
    if measure.kind is Kind.RATIO:
        return _log(getattr(row, measure))
    whole = row.fleet_mib
    if measure is Measure.FLEET:
        return whole
    if whole is None or row.pss_mib is None:
        return None
    if measure is Measure.WEB:
        if not row.per_guest_mib:
            return row.per_guest_mib
        return whole - row.pss_mib + row.per_guest_mib * row.vms
    if row.qemu_mib is None:
        return None
    return row.qemu_mib if measure is Measure.QEMU else whole - row.qemu_mib


def scaled_twin(row: Row, measure: Measure) -> float | None:
    """The logarithm of what the baseline's VMs measured in the slices that alternated with this row's."""
    return _log(getattr(row, f"baseline_{measure}"))


# The key is the repeat.
Pairs = dict[int, Pair]


def paired(before: Mapping[int, float], after: Mapping[int, float]) -> Pairs:
    return {repeat: Pair(before[repeat], after[repeat]) for repeat in sorted(before.keys() & after.keys())}


def averaged(parts: Iterable[Pairs]) -> Pairs:
    """Averages the parts, such as VM counts, within each repeat. Empty parts are ignored.

    A repeat that lacks one of the parts is left out, since its mean would be of something else.
    """
    known = [part for part in parts if part]
    if not known:
        return {}
    means = {}
    for repeat in sorted(set.intersection(*map(set, known))):
        befores, afters = zip(*(part[repeat] for part in known), strict=True)
        means[repeat] = Pair(sum(befores) / len(known), sum(afters) / len(known))
    return means


def _pair(measure: Measure, baseline: Row, row: Row) -> Pair | None:
    """Pairs two rows of one repeat, so that `after - before` is the effect of the state.

    Under twins a state takes turns with a pool of reference VMs, and counts only against the turns that it met. That
    cancels the host's drift. If `merged` served 950 req/s while the reference served 1,000, the pair is (1,000, 950),
    whatever the reference's own row averaged over the whole block.

    The baseline may itself be a state that met the reference: say `scanning`, with 720 against 800, or 0.9 of it.
    Beside `merged` it would have served 0.9 * 1,000, so the pair is (900, 950). The values are logarithms, so the
    code adds and subtracts where this example multiplies and divides.
    """
    before = scaled(baseline, measure)
    after = scaled(row, measure)
    if before is None or after is None:
        return None
    baseline_has_twin = baseline.baseline_rps is not None
    row_has_twin = row.baseline_rps is not None
    if measure not in TIMED:
        return Pair(before, after)
    if not (baseline_has_twin or row_has_twin):
        # Under twins, two rows that both lack the reference's turns cannot be compared.
        return None if row.pairing is Pairing.TWINS else Pair(before, after)
    # A row without a twin is the reference itself.
    reference_before = scaled_twin(baseline, measure) if baseline_has_twin else before
    reference_after = scaled_twin(row, measure) if row_has_twin else after
    if reference_before is None or reference_after is None:
        return None
    return Pair(reference_after + (before - reference_before), after)


class Table:
    """The rows of one setting: the valid ones by label, VM count and repeat, and the others as they came."""

    def __init__(self, setting: Setting) -> None:
        self.setting = setting
        self.by_label: dict[str, dict[int, dict[int, Row]]] = {}
        self.invalid: list[Row] = []

    def add(self, row: Row) -> None:
        if not (row.valid and row.rps is not None and row.rps > 0):
            self.invalid.append(row)
            return
        by_repeat = self.by_label.setdefault(row.label, {}).setdefault(row.vms, {})
        if row.repeat in by_repeat:
            raise BadInput(
                f"two valid rows are both repeat {row.repeat} of {row.label[:40]} at {counted(row.vms, 'VM')},"
                " under one setting",
                "remove one from points.jsonl, or give it a repeat of its own",
            )
        by_repeat[row.repeat] = row

    def counts(self, label: str) -> list[int]:
        return sorted(self.by_label.get(label, {}))

    @property
    def all_counts(self) -> list[int]:
        return sorted({vms for by_count in self.by_label.values() for vms in by_count})

    def rows(self, label: str, counts: Iterable[int]) -> list[Row]:
        """The valid rows of one state at these VM counts, from all repeats."""
        return [row for vms in counts for row in self._at(label, vms).values()]

    def values(self, field: str, label: str, counts: Iterable[int]) -> list[float]:
        values = (getattr(row, field) for row in self.rows(label, counts))
        return [value for value in values if value is not None]

    def mean(self, field: str, label: str, counts: Iterable[int]) -> float | None:
        values = self.values(field, label, counts)
        return statistics.fmean(values) if values else None

    def _at(self, label: str, vms: int) -> dict[int, Row]:
        return self.by_label.get(label, {}).get(vms, {})

    def series(self, measure: Measure, label: str, vms: int) -> dict[int, float]:
        """The scaled values of one state at one VM count, by repeat."""
        by_repeat = {repeat: scaled(row, measure) for repeat, row in self._at(label, vms).items()}
        return {repeat: value for repeat, value in by_repeat.items() if value is not None}

    def slopes(self, label: str, counts: Sequence[int], measure: Measure) -> dict[int, float]:
        """What one more VM costs, in each repeat that has the fleet's memory at all the counts."""
        sizes = [self.series(measure, label, vms) for vms in counts]
        complete_repeats = set.intersection(*map(set, sizes)) if len(sizes) > 1 else set()
        return {
            repeat: statistics.linear_regression(counts, [size[repeat] for size in sizes]).slope
            for repeat in sorted(complete_repeats)
        }

    def beside(self, label: str, baseline: str, vms: int) -> dict[int, tuple[Row, Row]]:
        """The baseline's row and the state's at one count, in each repeat in which both are valid."""
        rows = self._at(label, vms)
        bases = self._at(baseline, vms)
        return {repeat: (bases[repeat], rows[repeat]) for repeat in sorted(rows.keys() & bases.keys())}

    def pairs(self, measure: Measure, label: str, baseline: str, vms: int) -> Pairs:
        return {
            repeat: pair
            for repeat, rows in self.beside(label, baseline, vms).items()
            if (pair := _pair(measure, *rows))
        }

    def across(self, measure: Measure, label: str, baseline: str, counts: Iterable[int]) -> Pairs:
        """By repeat, the baseline's and the state's means over the counts."""
        return averaged(self.pairs(measure, label, baseline, vms) for vms in counts)

    def contrast(self, label: str, baseline: str, counts: Iterable[int]) -> dict[int, float]:
        """By repeat, the mean over the counts of the logarithm of the ratio of speeds."""
        pairs = self.across(Measure.SPEED, label, baseline, counts)
        return {repeat: after - before for repeat, (before, after) in pairs.items()}


def tabulate(rows: Iterable[Row], info: RunInfo) -> list[Table]:
    """Sorts the rows into one table for each setting."""
    tables: dict[Setting, Table] = {}
    for row in rows:
        setting = info.setting_of(row)
        tables.setdefault(setting, Table(setting)).add(row)
    return list(tables.values())


def slope_pairs(before: Table, after: Table, labels: tuple[str, str], measure: Measure) -> tuple[Pairs, list[int]]:
    """Pairs what one more VM takes in two tables, and returns the counts that this rests on.

    Both sides use the same counts, since the cost of a VM may vary with the size of the fleet.
    """
    counts = [
        vms
        for vms in after.all_counts
        if before.series(Measure.FLEET, labels[0], vms) and after.series(Measure.FLEET, labels[1], vms)
    ]
    return paired(before.slopes(labels[0], counts, measure), after.slopes(labels[1], counts, measure)), counts


def states_of(rows: Iterable[Row]) -> dict[str, State]:
    states: dict[str, State] = {}
    for row in rows:
        if states.setdefault(row.label, row.ksm) is not row.ksm:
            raise BadInput(f"the label '{row.label[:40]}' stands for two states", "give each state its own label")
    return states
