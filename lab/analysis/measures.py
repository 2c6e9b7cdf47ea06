"""The quantities that arms and levels are compared by."""

import math
from enum import StrEnum

from lab.results.point import Point


class Kind(StrEnum):
    RATIO = "ratio"
    DIFFERENCE = "difference"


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
    # An arm's speed over its baseline's, so that a level's effect on it is the level's influence on KSM's effect.
    SPEED_RATIO = "rps_ratio"

    @property
    def kind(self) -> Kind:
        return Kind.DIFFERENCE if self.endswith("_mib") else Kind.RATIO


# Under twins a row also holds these for the baseline's slices that it was interleaved with.
TIMED = (Measure.SPEED, Measure.GUEST_CPU, Measure.P99)


def fleet_mib(point: Point) -> float | None:
    if point.pss_mib is None:
        return None
    return point.pss_mib + ((point.ksm_overhead_mib or 0) if point.ksm.treatment.shares else 0)


def _log(value: float | None) -> float | None:
    return math.log(value) if value is not None and value > 0 else None


def scaled(point: Point, measure: Measure) -> float | None:
    """The row's value on the scale on which effects add: a logarithm, where the effect is a ratio."""
    if measure.kind is Kind.RATIO:
        return _log(getattr(point, measure))
    whole = fleet_mib(point)
    if measure is Measure.FLEET:
        return whole
    if whole is None or point.qemu_mib is None:
        return None
    return point.qemu_mib if measure is Measure.QEMU else whole - point.qemu_mib


def scaled_twin(point: Point, measure: Measure) -> float | None:
    return _log(getattr(point, f"baseline_{measure}"))
