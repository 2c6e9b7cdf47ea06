"""Measure sides in turn, and print medians with their spread."""

import statistics
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from lab.plan.flags import Flags
from lab.plan.resolve import resolve
from lab.plan.schedule import counterbalanced
from lab.plan.values import Accel
from lab.rig.preparation import Lab, open_lab, this_host

Figures = dict[str, float]
# The targets that have been missed so far.
missed: list[str] = []


def lab_for(**plan: Any) -> AbstractContextManager[Lab]:
    return open_lab(
        resolve(None, Flags({"guest": "debian", "pairing": "toggle", "huge_pages": False} | plan), this_host()),
    )


def announce_accelerator() -> None:
    """Also builds the image and tries KVM, so that no side pays for either."""
    with lab_for(vms=1) as lab:
        print("   guests run with KVM" if lab.acceleration.accel is Accel.KVM else "   guests are EMULATED")


@contextmanager
def timed(figures: Figures, name: str = "seconds") -> Iterator[None]:
    started = time.monotonic()
    yield
    figures[name] = figures.get(name, 0) + time.monotonic() - started


def side_by_side(sides: Mapping[str, Callable[[], Figures]], rounds: int) -> dict[str, Figures]:
    """Each side's medians. The order changes from round to round, so that drift favours neither."""
    samples: dict[str, dict[str, list[float]]] = {side: defaultdict(list) for side in sides}
    for turn in range(rounds):
        for side in counterbalanced(list(sides), turn):
            print(f"   round {turn + 1} of {rounds}: {side}", file=sys.stderr, flush=True)
            for name, value in sides[side]().items():
                samples[side][name].append(value)
    for side, figures in samples.items():
        for name, values in figures.items():
            print(f"   {side:<24}{name:<28}{statistics.median(values):>10.2f} [{min(values):.2f}, {max(values):.2f}]")
    return {side: {name: statistics.median(values) for name, values in one.items()} for side, one in samples.items()}


def judge(what: str, value: float, *, at_least: float | None = None, at_most: float | None = None) -> None:
    met = (at_least is None or value >= at_least) and (at_most is None or value <= at_most)
    target = f"at most {at_most:g}" if at_least is None else f"at least {at_least:g}"
    missed.extend([] if met else [what])
    print(f"   => {what}: {value:.4g} (target {target}: {'met' if met else 'MISSED'})", flush=True)


def judge_tenfold(what: str, usual: Figures, tenfold: Figures) -> None:
    """Ten times the input may take at most ten times the time and the memory."""
    for name in ("seconds", "peak MiB"):
        judge(f"{name}, with ten times the {what}", tenfold[name] / usual[name], at_most=10)
