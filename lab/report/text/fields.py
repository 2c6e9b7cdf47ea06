"""Intervals as fields of the JSON."""

from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any

from lab.analysis.effects import Effect
from lab.analysis.intervals import Interval
from lab.analysis.table import Measure
from lab.report.study import Study


def ratio(interval: Interval | None) -> dict[str, Any]:
    if interval is None:
        return {"ratio": None, "low": None, "high": None, "repeats": 0}
    return {"ratio": interval.estimate, "low": interval.low, "high": interval.high, "repeats": interval.repeats}


def change(interval: Interval | None) -> dict[str, Any] | None:
    keys = ("kind", "before", "after", "estimate", "low", "high", "repeats")
    return {key: getattr(interval, key) for key in keys} if interval else None


def effects(study: Study, groups: Iterable[Sequence[Effect]]) -> list[dict[str, Any]]:
    return [
        {
            **effect.comparison._asdict(),
            "vms": effect.counts[0] if len(effect.counts) == 1 else None,
            "counts": list(effect.counts),
            # An effect on the fleet's RAM has one name, with the balancer or without.
            "measure": Measure.FLEET if effect.measure is Measure.WEB else effect.measure,
            **(change(effect.change) or {}),
            "settings": [setting.levels(study.analysis.grid) for setting in effect.settings],
        }
        for effect in chain.from_iterable(groups)
    ]
