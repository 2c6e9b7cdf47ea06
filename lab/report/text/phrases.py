"""How numbers and settings are put in words, the same wherever they appear."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from lab.analysis.effects import Change, Effect
from lab.analysis.intervals import ALPHA, Estimate
from lab.analysis.table import Kind, Measure
from lab.plan.arms import Arm
from lab.plan.factors import FACTORS
from lab.plan.values import spell_counts
from lab.words import counted, listed

NOT_AVAILABLE = "not available"
MEASURE_TITLES = {
    Measure.SPEED: "requests per second",
    Measure.GUEST_CPU: "guests' CPU, ms/request",
    Measure.P99: "p99 latency, ms",
    Measure.SPEED_RATIO: "speed over the baseline",
    Measure.FLEET: "fleet's memory, MiB",
    Measure.NEXT_GUEST: "one more guest, MiB",
}
ARM_NAMES = {
    Arm.OFF: "KSM off",
    Arm.MERGED: "KSM on",
    Arm.SCANNING: "KSM scanning",
    Arm.UNMERGED: "KSM undone",
}


class Statement(NamedTuple):
    topic: str
    text: str


class TextTable(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[str]]
    # The others hold numbers.
    text_columns: tuple[int, ...] = (0,)


def stated(topic: str, *sentences: str | None) -> list[Statement]:
    """No statement, if there is nothing to say."""
    text = " ".join(filter(None, sentences))
    return [Statement(topic, text)] if text else []


def number(value: float | None, missing: str = NOT_AVAILABLE) -> str:
    if value is None:
        return missing
    return f"{value:,.0f}" if abs(value) >= 100 or value == 0 else f"{value:.3g}"


def mib(amount: float) -> str:
    return f"{round(amount):,}"


def vms(counts: Sequence[int]) -> str:
    return f"{listed(spell_counts(counts).split(','))} {'VM' if list(counts) == [1] else 'VMs'}"


def arm_name(label: str) -> str:
    """The one name that it has in all words, tables and pictures. A label of the user's own is left as it is."""
    return ARM_NAMES[Arm(label)] if label in ARM_NAMES else label


def averaged_over(effects: Iterable[Effect]) -> str:
    """A clause that names the other factors, if there are any."""
    settings = {setting for effect in effects for setting in effect.settings}
    others = [factor.title for key, factor in FACTORS.items() if len({setting[key] for setting in settings}) > 1]
    return f", averaged over {' and '.join(others)}" if others else ""


def _sizes(found: Estimate | Change) -> list[str]:
    """The estimate, and its interval's ends if it has one."""
    size = found.ratio if isinstance(found, Estimate) else found.estimate
    values = [value for value in (size, found.low, found.high) if value is not None]
    if isinstance(found, Change) and found.kind is Kind.DIFFERENCE:
        return [f"{value:+,.{int(abs(size) < 100)}f}" for value in values]
    return [f"{value - 1:+.1%}" for value in values]


def confidence(alpha: float) -> str:
    return f"{100 * (1 - alpha):.{3 if alpha > 0.001 else 5}g}%"


def change(found: Estimate | Change) -> str:
    size, *ends = _sizes(found)
    if isinstance(found, Change) and found.kind is Kind.DIFFERENCE:
        size += " MiB"
    if not ends:
        return f"{size} (no interval from {counted(found.repeats, 'repeat')})"
    return (
        f"{size} ({confidence(found.alpha if isinstance(found, Estimate) else ALPHA)} interval {ends[0]} to {ends[1]})"
    )


def change_cell(found: Change) -> str:
    size, *ends = _sizes(found)
    return f"{size} [{', '.join(ends)}]" if ends else size
