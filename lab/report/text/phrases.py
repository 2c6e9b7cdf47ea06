"""How numbers and settings are put in words, the same wherever they appear."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from lab.analysis.effects import Effect
from lab.analysis.intervals import Interval, Kind
from lab.analysis.table import Measure
from lab.plan.factors import FACTORS
from lab.plan.states import State
from lab.plan.values import spell_counts
from lab.words import counted, listed

NOT_AVAILABLE = "not available"
MEASURE_TITLES = {
    Measure.SPEED: "requests per second",
    Measure.GUEST_CPU: "VMs' CPU, ms/request",
    Measure.P99: "p99 latency, ms",
    Measure.SPEED_RATIO: "speed over the baseline",
    Measure.FLEET: "fleet's memory, MiB",
    Measure.WEB: "web VMs' memory, MiB",
    Measure.NEXT_GUEST: "one more VM, MiB",
}
STATE_NAMES = {
    State.OFF: "KSM off",
    State.MERGED: "KSM on",
    State.SCANNING: "KSM scanning",
    State.UNMERGED: "KSM undone",
}


class Statement(NamedTuple):
    topic: str
    text: str


class TextTable(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[str]]
    # These columns hold text, and the others hold numbers.
    text_columns: tuple[int, ...] = (0,)


def tabled(title: str, columns: Mapping[str, Mapping[Any, str]], text_columns: tuple[int, ...]) -> TextTable:
    """Make a table from columns, each of which maps a row's key to its text. The first column has every row, and an
    empty column is left out.
    """
    shown = {heading: column for heading, column in columns.items() if column}
    row_keys = next(iter(columns.values()))
    rows = [[column.get(key, "-") for column in shown.values()] for key in row_keys]
    return TextTable(title, list(shown), rows, text_columns)


def joined(*parts: str | None, by: str = " ") -> str:
    """Join the parts that are not empty."""
    return by.join(filter(None, parts))


def stated(topic: str, *sentences: str | None) -> list[Statement]:
    """Make a list of one statement from the sentences, or an empty list if there is nothing to say."""
    text = joined(*sentences)
    return [Statement(topic, text)] if text else []


def number(value: float | None, missing: str = NOT_AVAILABLE) -> str:
    if value is None:
        return missing
    return f"{value:,.0f}" if abs(value) >= 100 or value == 0 else f"{value:.3g}"


def mib(amount: float) -> str:
    return f"{round(amount):,}"


def vms(counts: Sequence[int], noun: str = "VM") -> str:
    """Name numbers of VMs, as in `1, 3 and 6 to 12 VMs`."""
    return f"{listed(spell_counts(counts).replace('-', ' to ').split(','))} {noun}{'' if list(counts) == [1] else 's'}"


def span(least: object, most: object) -> str:
    """A range, as in `3 to 6`. Two ends that read alike are said once."""
    return f"{least}" if least == most else f"{least} to {most}"


def at_least(count: int, is_open: bool) -> str:
    return f"at least {count}" if is_open else str(count)


def state_name(label: str) -> str:
    """The name of a state in all words, tables and pictures. A label of the user's own is left as it is."""
    return STATE_NAMES[State(label)] if label in STATE_NAMES else label


def averaged_over(effects: Iterable[Effect]) -> str:
    """A clause that names the other factors, if there are any."""
    settings = {setting for effect in effects for setting in effect.settings}
    others = [factor.title for key, factor in FACTORS.items() if len({setting[key] for setting in settings}) > 1]
    return f", averaged over {' and '.join(others)}" if others else ""


def change(interval: Interval, *, in_a_table: bool = False) -> str:
    """The size of a change, and its interval. A table has the unit and the confidence in its heading or key."""

    def spelt(value: float) -> str:
        if interval.kind is Kind.RATIO:
            return f"{value - 1:+z.1%}"
        decimals = 1 if abs(interval.estimate) < 100 else 0
        return f"{value:+z,.{decimals}f}"

    size = spelt(interval.estimate)
    if interval.kind is Kind.DIFFERENCE and not in_a_table:
        size += " MiB"
    if interval.low is None or interval.high is None:
        return size if in_a_table else f"{size} (no interval from {counted(interval.repeats, 'repeat')})"
    label = "" if in_a_table else f"{interval.confidence} interval "
    return f"{size} ({label}{spelt(interval.low)} to {spelt(interval.high)})"
