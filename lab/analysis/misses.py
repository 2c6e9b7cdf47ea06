"""A model of cache misses: VMs replay a trace's requests in turn, through one set-associative LRU cache.

It gives misses, never a speed. Nothing in it is fitted to a measurement.
"""

import itertools
import math
import os
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from lab import process
from lab.errors import BadInput
from lab.plan.values import MAX_GUESTS
from lab.results.trace import LINES_PER_PAGE, Numbers, Trace, TracedGuest

# As in the last-level cache of the 2015 post's CPU.
WAYS = 12
LINES_PER_KIB = 16
# Each VM serves this many requests before any miss counts.
WARM_UP_ROUNDS = 50
# Misses are the mean of whole rounds that hold at least this many requests.
COUNTED_REQUESTS = 24
# The lines have parted where KSM saves as many misses as this share of the lines that a request touches.
PARTING_SHARE = 0.1
# The most lines that a replay may hold, which bounds the model's own memory.
MOST_REPLAYED = 1 << 25
# The host's RAM, in pages.
FRAMES = 1 << 26
_LARGER_COUNTS = (1, 4, 8, 12, 16, 24, 32, 48, 64, 96, 128, 192, MAX_GUESTS)
# These accesses come first, and fill the ways with lines that no VM has.
_FILLING = np.arange(2**32 - 2 * WAYS, 2**32, 2).astype(np.uint32)


def count_misses(lines: Numbers, sets: Numbers, first_counted: int) -> int:
    """How many accesses miss, from `first_counted` on. Each is to a line in a set, and the cache starts empty."""
    # The lowest bit says whether an access counts.
    accesses = 2 * lines
    accesses[first_counted:] += 1
    # Sets do not affect each other, so they are played one after another through a single set: what the last one left
    # there matches nothing, and is evicted first. NumPy sorts short keys fastest.
    by_set = np.lexsort((sets.astype(np.uint16), (sets >> 16).astype(np.uint8)))
    wanted = np.concatenate([_FILLING, accesses.take(by_set)])
    # A set is a queue, with the latest line in front. An access looks in one way after another until it finds its
    # line, and leaves in each the line that it took from the way before. So a way holds what the last access to reach
    # it left there, and all accesses can pass one way at once.
    left = wanted
    for _ in range(WAYS):
        held = left[:-1]
        goes_on = (wanted[1:] ^ held) > 1
        wanted = wanted[1:][goes_on]
        left = held[goes_on]
    return int((wanted & 1).sum())


def _counted_rounds(vms: int) -> int:
    return math.ceil(COUNTED_REQUESTS / vms)


def _moved(lines: Numbers, pages: Numbers) -> Numbers:
    """The same lines, once each page has the number that `pages` gives it."""
    return pages.take(lines // LINES_PER_PAGE) * LINES_PER_PAGE + (lines & LINES_PER_PAGE - 1)


def _requests(guest: TracedGuest, vm: int, seed: int) -> list[Numbers]:
    """All that a VM may be asked for. It starts where the seed says, so that copies of a guest are out of step."""
    start = np.random.default_rng([seed, vm]).integers(len(guest.requests))
    rounds = WARM_UP_ROUNDS + _counted_rounds(vm + 1)
    requests = [guest.requests[(start + number) % len(guest.requests)] for number in range(rounds)]
    # Only a line's last touch in the warm-up decides where it stands in the cache, so the others are left out.
    is_last_touch = np.ones(len(guest.pages) * LINES_PER_PAGE, bool)
    for number in reversed(range(WARM_UP_ROUNDS)):
        requests[number] = requests[number][is_last_touch.take(requests[number])]
        is_last_touch[requests[number]] = False
    return requests


class Replay:
    """The lines that up to `most_vms` VMs touch. They replay the traced guests in turn, each in pages of its own."""

    def __init__(self, guests: Sequence[TracedGuest], most_vms: int, seed: int, *, merged: bool) -> None:
        # For each VM, the lines of each of its requests.
        self._vms: list[list[Numbers]] = []
        # For each shared page, the copy that KSM keeps: the first VM's that has it.
        kept = np.full(1 + max(guest.shared.max() for guest in guests), FRAMES, np.uint32)
        next_page = 0
        replayed = 0
        for vm in range(most_vms):
            guest = guests[vm % len(guests)]
            pages = np.arange(next_page, next_page + len(guest.pages), dtype=np.uint32)
            next_page += len(pages)
            if merged:
                np.minimum.at(kept, guest.shared, pages)
                pages = np.where(guest.shared, kept[guest.shared], pages)
            self._vms.append([_moved(lines, pages) for lines in _requests(guest, vm, seed)])
            replayed += sum(map(len, self._vms[-1]))
            if replayed + next_page > MOST_REPLAYED:
                raise BadInput(
                    f"with {vm + 1} VMs, this trace passes the model's limit of {MOST_REPLAYED:,} lines",
                    "ask for fewer --vms or a smaller --cache, or trace a lighter page",
                )
        # For each page, its frame in the host's RAM, which decides the sets that its lines fall into.
        self._frames = np.random.default_rng(seed).integers(FRAMES, size=next_page, dtype=np.uint32)

    def misses(self, vms: int, cache_mib: float) -> float:
        """The mean misses of a request, once the first `vms` VMs have warmed the cache."""
        rounds = _counted_rounds(vms)
        requests = []
        for number in range(WARM_UP_ROUNDS + rounds):
            requests += [of_a_vm[number] for of_a_vm in self._vms[:vms]]
        lines = np.concatenate(requests)
        sets = _moved(lines, self._frames) % round(cache_mib * 1024 * LINES_PER_KIB / WAYS)
        return count_misses(lines, sets, sum(map(len, requests[: WARM_UP_ROUNDS * vms]))) / (rounds * vms)


@dataclass(frozen=True)
class Footprint:
    """What a request touches, on average."""

    request_kib: float
    shared_kib: float


def footprint(guests: Sequence[TracedGuest]) -> Footprint:
    touched: list[int] = []
    shared = []
    for guest in guests:
        touched += map(len, guest.requests)
        shared += [np.count_nonzero(guest.shared.take(lines // LINES_PER_PAGE)) for lines in guest.requests]
    return Footprint(np.mean(touched).item() / LINES_PER_KIB, np.mean(shared).item() / LINES_PER_KIB)


@dataclass(frozen=True)
class Curve:
    """Misses a request in one cache, by the number of VMs."""

    off: dict[int, float]
    on: dict[int, float]
    # The fewest VMs with which the two lines have parted, if they have with up to `most_vms`.
    parts_at: int | None
    most_vms: int


@dataclass(frozen=True)
class Prediction:
    # Both are by the guests' kernel arguments. The curves are first by the cache's size in MiB.
    footprints: dict[str, Footprint]
    curves: dict[float, dict[str, Curve]]


def default_counts(cache_mib: float, request_kib: float) -> Sequence[int]:
    """The post's 1 to 12, or as many as overflow the cache without KSM. If the lines ever part, they have by then."""
    overflowing = 1.2 * cache_mib * 1024 / request_kib
    if overflowing <= 12:
        return range(1, 13)
    return _LARGER_COUNTS[: np.searchsorted(_LARGER_COUNTS, overflowing) + 1]


def _curve(off: dict[int, float], on: dict[int, float], touched: Footprint, shown: Sequence[int]) -> Curve:
    """Find where the lines part, also between two counts, and then keep only the counts that are `shown`."""
    saved = np.interp(range(max(off) + 1), list(off), [off[vms] - on[vms] for vms in off], left=0)
    parted = np.flatnonzero(saved >= PARTING_SHARE * touched.request_kib * LINES_PER_KIB).tolist()
    return Curve({vms: off[vms] for vms in shown}, {vms: on[vms] for vms in shown}, min(parted, default=None), max(off))


def predict(trace: Trace, caches_mib: Sequence[float], vms: Sequence[int] = (), seed: int = 0) -> Prediction:
    """The curves have the counts `vms`, if any. Where they part is sought among the default counts too."""
    footprints = {kernel_args: footprint(guests) for kernel_args, guests in trace.fleets.items()}
    request_kib = min(touched.request_kib for touched in footprints.values())
    counts = {mib: sorted({*default_counts(mib, request_kib), *vms}) for mib in caches_mib}

    def play(case: tuple[str, bool]) -> dict[float, dict[int, float]]:
        """One fleet's misses with KSM or without, by the cache and then by the number of VMs."""
        kernel_args, merged = case
        replay = Replay(trace.fleets[kernel_args], max(map(max, counts.values())), seed, merged=merged)
        return {mib: {count: replay.misses(count, mib) for count in counts[mib]} for mib in counts}

    cases = list(itertools.product(footprints, (False, True)))
    # NumPy lets other threads run while it works.
    misses = dict(zip(cases, process.for_each(play, cases, at_once=min(len(cases), os.cpu_count() or 1)), strict=True))
    curves: dict[float, dict[str, Curve]] = {mib: {} for mib in counts}
    for mib in counts:
        for args, touched in footprints.items():
            curves[mib][args] = _curve(misses[args, False][mib], misses[args, True][mib], touched, vms or counts[mib])
    return Prediction(footprints, curves)
