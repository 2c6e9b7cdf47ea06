"""The fast model against a plain LRU cache, and against cases whose answer is known."""

import math
from collections import OrderedDict, defaultdict

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lab.analysis import misses
from lab.errors import BadInput
from tests.footprint.made_up import looping_guest, numbers, random_trace, trace_of


class PlainCache:
    def __init__(self):
        self.sets = defaultdict(OrderedDict)

    def misses(self, line, set_number):
        held = self.sets[set_number]
        if line in held:
            held.move_to_end(line)
            return False
        held[line] = None
        if len(held) > 12:
            held.popitem(last=False)
        return True


@given(st.integers(0, 2**32), st.integers(1, 3000), st.sampled_from([1, 2, 7, 64]), st.floats(0.05, 4), st.floats(0, 1))
def test_the_misses_are_those_of_a_plain_lru(seed, length, sets, crowding, warm_up):
    lines = numbers(np.random.default_rng(seed).integers(1 + crowding * 12 * sets, size=length))
    # Sets that differ only above their lowest 16 bits must stay apart too.
    set_numbers = lines % sets << 15
    cache = PlainCache()
    missed = [cache.misses(*access) for access in zip(lines.tolist(), set_numbers.tolist(), strict=True)]
    first = int(warm_up * length)
    assert misses.count_misses(lines, set_numbers, first) == sum(missed[first:])


def plain_replay(guests, vms, sets, seed, merged):
    """Every access of every request, with no short cut. Only the seed's draws are made as the model makes them."""
    replayed = [guests[vm % 3] for vm in range(vms)]
    starts = [np.random.default_rng([seed, vm]).integers(len(guest.requests)) for vm, guest in enumerate(replayed)]
    pages = [(vm, page) for vm, guest in enumerate(replayed) for page in range(len(guest.pages))]
    frames = np.random.default_rng(seed).integers(misses.FRAMES, size=len(pages), dtype=np.uint32).tolist()
    frame_of = dict(zip(pages, frames, strict=True))
    kept = {}
    for vm, page in pages:
        if merged and (shared := replayed[vm].shared[page]):
            frame_of[vm, page] = kept.setdefault(shared, frame_of[vm, page])
    cache = PlainCache()
    counted = []
    for number in range(50 + math.ceil(24 / vms)):
        for vm, guest in enumerate(replayed):
            lines = guest.requests[(starts[vm] + number) % len(guest.requests)].tolist()
            addresses = [frame_of[vm, line // 64] * 64 + line % 64 for line in lines]
            missed = sum(cache.misses(address, address % sets) for address in addresses)
            if number >= 50:
                counted.append(missed)
    return sum(counted) / len(counted)


@pytest.mark.parametrize("merged", [False, True])
@pytest.mark.parametrize(("seed", "vms", "sets"), [(0, 1, 8), (1, 2, 64), (2, 5, 100), (3, 7, 256), (4, 30, 341)])
def test_a_replay_misses_as_often_as_a_plain_one(seed, vms, sets, merged):
    guests = random_trace(seed).fleets["nokaslr"]
    replay = misses.Replay(guests, 30, seed, merged=merged)
    assert replay.misses(vms, sets * 12 * 64 / 2**20) == plain_replay(guests, vms, sets, seed, merged)


def test_a_footprint_counts_each_line_as_64_bytes():
    assert misses.footprint([looping_guest(3, 5)]) == misses.Footprint(request_kib=32, shared_kib=20)


def curve_of(guest, cache_mib, vms=()):
    return misses.predict(trace_of([guest] * 3), [cache_mib], vms).curves[cache_mib]["nokaslr"]


def test_copies_that_overflow_the_cache_always_miss_and_merged_ones_never():
    curve = curve_of(looping_guest(0, 12), 0.1875, [40])
    assert curve.off == {40: 12 * 64}
    assert curve.on == {40: 0}


def test_the_lines_never_part_if_nothing_is_shared():
    curve = curve_of(looping_guest(20, 0), 0.375)
    assert curve.on == curve.off
    assert curve.parts_at is None


@pytest.mark.parametrize("cache_mib", [0.75, 3, 12])
def test_the_default_counts_reach_where_the_lines_part(cache_mib):
    curve = curve_of(looping_guest(16, 16), cache_mib)
    filling = cache_mib * 8
    assert filling / 2 < curve.parts_at <= filling
    assert max(curve.off) >= curve.parts_at


def test_where_the_lines_part_is_found_beyond_the_counts_that_are_shown():
    guest = looping_guest(16, 16)
    assert curve_of(guest, 3, [1]).parts_at == curve_of(guest, 3).parts_at


def test_a_replay_too_large_for_memory_is_refused(monkeypatch):
    monkeypatch.setattr(misses, "MOST_REPLAYED", 100_000)
    with pytest.raises(BadInput, match="limit of 100,000 lines"):
        curve_of(looping_guest(16, 16), 3)
