"""The estimate's arithmetic, on made-up digests and page tables."""

import hashlib
import math
import os
import random
from array import array
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lab.errors import LabError
from lab.host import frames
from lab.inspect import sampling
from lab.inspect.digests import Digester, Nodes, Stretch
from lab.inspect.sampling import PAGE
from lab.inspect.tally import Tally


def digests(seed, count):
    return list(array("q", random.Random(seed).randbytes(8 * count)))


def saved(outcome):
    return sum(share.saved for share in outcome.shares.values())


@settings(max_examples=25)
@given(st.lists(st.tuples(st.integers(1, 3), st.lists(st.integers(-3, 3)), st.integers(0, 9))), st.integers(2, 6))
def test_a_content_keeps_a_frame_for_every_max_page_sharing_copies(batches, cap):
    tally = Tally()
    copies = Counter()
    for pid, pages, zeros in batches:
        tally.add(pid, pages, zeros)
        copies.update(pages + ["zeros"] * zeros)
    outcome = tally.outcome([1, 2, 3], cap, use_zero_pages=False)
    assert saved(outcome) == pytest.approx(sum(n - math.ceil(n / cap) for n in copies.values()), abs=1e-9)
    assert (outcome.sampled, outcome.error) == (1, 0)


def test_the_saving_is_split_as_pss_would_split_it():
    tally = Tally()
    tally.add(1, [7, 7, 7, 8], zeros=6)
    tally.add(2, [7, 9], zeros=2)
    shares = tally.outcome([1, 2], 256, use_zero_pages=False).shares
    assert (shares[1].pages, shares[1].zeros_saved, shares[1].saved) == (10, 6 * 7 / 8, 6 * 7 / 8 + 3 * 3 / 4)
    assert tally.outcome([1, 2], 256, use_zero_pages=True).shares[2].saved == 2 + 3 / 4


def test_a_process_that_is_left_out_takes_its_twins_saving_with_it():
    tally = Tally()
    for pid in (1, 2):
        tally.add(pid, digests(0, 100), zeros=1)
    assert [saved(tally.outcome(pids, 256, False)) for pids in ([1, 2], [1], [])] == [101, 0, 0]


def test_pages_on_different_nodes_do_not_merge():
    tally = Tally()
    for pid, node in ((1, 0), (2, 1), (3, 1)):
        tally.add(pid, digests(0, 100), zeros=1, node=node)
    assert [share.saved for share in tally.outcome([1, 2, 3], 256, False).shares.values()] == [0, 50.5, 50.5]


def near_copies(draw, count):
    """Pages that differ only in bytes which their marks leave out."""
    page = draw.randbytes(PAGE)
    return [number.to_bytes(2, "little") + page[2:] for number in range(count)]


def seeded_hash(content):
    return int.from_bytes(hashlib.sha256(content).digest()[:8], "little", signed=True)


def sampled(pages):
    step = 3
    sample = sampling.choose(pages[::step], step)
    chosen = [digest for _, digest in sample.digests(b"".join(pages), len(pages))]
    tally = Tally(sample.share)
    zeros = hash(frames.ZEROS)
    tally.add(1, [digest for digest in chosen if digest != zeros], chosen.count(zeros))
    tally.add_unsampled(1, len(pages) - len(chosen))
    return tally.outcome([1], 256, use_zero_pages=True)


@pytest.mark.parametrize(
    "odd_ones",
    [
        lambda draw: [draw.randbytes(PAGE)] * 4000,
        lambda draw: near_copies(draw, 4000),
        lambda draw: [page for _ in range(1000) for page in near_copies(draw, 4)],
        lambda draw: [draw.randbytes(2) + bytes(PAGE - 2) for _ in range(4000)],
    ],
    ids=["one content", "one large group of near copies", "small groups of near copies", "nearly zeros"],
)
def test_a_samples_stated_error_covers_the_truth_and_its_zeros_are_exact(monkeypatch, odd_ones):
    monkeypatch.setattr(sampling, "MOST_PAGES", 1500)
    monkeypatch.setattr(sampling, "hash", seeded_hash, raising=False)
    scores = []
    for seed in range(40):
        draw = random.Random(seed)
        pages = [draw.randbytes(PAGE) for _ in range(1000)] * 2 + [draw.randbytes(PAGE) for _ in range(2000)]
        pages += odd_ones(draw) + [frames.ZEROS] * 500
        copies = Counter(pages)
        zeros = copies.pop(frames.ZEROS)
        outcome = sampled(pages)
        assert outcome.sampled < 0.2
        assert outcome.shares[1].zeros_saved == zeros
        truth = zeros + sum(n - math.ceil(n / 256) for n in copies.values())
        scores.append(1.96 * (saved(outcome) - truth) / outcome.error)
    # If the error is honest these are standard normal: the bounds are chi-square's 0.1% and 99.9% for 40 of them.
    assert 17.9 < sum(score**2 for score in scores) < 73.4


def test_zeros_do_not_count_towards_the_size_at_which_sampling_starts(monkeypatch):
    monkeypatch.setattr(sampling, "MOST_PAGES", 100)
    assert sampling.choose([b"x" * PAGE] * 10 + [frames.ZEROS] * 90, step=10) is None
    assert sampling.choose([b"x" * PAGE] * 40 + [frames.ZEROS] * 60, step=10).share == 0.25


PRESENT, SWAPPED, FILE, EXCLUSIVE = 1 << 63, 1 << 62, 1 << 61, 1 << 56
ANONYMOUS, KSM, ZERO_PAGE = 1 << 12, 1 << 21, 1 << 24


def test_only_resident_anonymous_pages_are_picked_and_a_forked_frame_once(tmp_path):
    (tmp_path / "flags").write_bytes(array("Q", [0, ANONYMOUS, ANONYMOUS | KSM, ZERO_PAGE]).tobytes())
    never = [0, SWAPPED | 1, SWAPPED | EXCLUSIVE, PRESENT | FILE | EXCLUSIVE, PRESENT | 3, PRESENT | FILE | 3]
    window = frames.Window(0, array("Q", [PRESENT | EXCLUSIVE | 9, PRESENT | 2, PRESENT | 1, *never]).tobytes())
    with (tmp_path / "flags").open("rb") as flags:
        census = frames.Census(flags.fileno())
        picks = [
            [place for place, kind in enumerate(census.pick(window, True)) if kind == frames.OWN] for _ in range(2)
        ]
        assert census.without_zero_page(window, [0, 1, 2, 7]) == [0, 1, 2]
    assert picks == [[0, 1, 2], [0, 1]]


def two_nodes(sys):
    for block in ("node0/memory0", "node1/memory1", "node0/memory_side_cache"):
        (sys / "devices/system/node" / block).mkdir(parents=True)
    (sys / "devices/system/memory").mkdir()
    (sys / "devices/system/memory/block_size_bytes").write_text("8000000\n")
    return Nodes(sys)


def test_each_page_goes_to_its_frames_node_and_is_compressed(tmp_path, monkeypatch):
    (tmp_path / "7").mkdir()
    (tmp_path / "7/mem").write_bytes(b"x" * 3 * PAGE + bytes(PAGE))
    second = 0x8000000 // PAGE
    entries = array("Q", [PRESENT | EXCLUSIVE | frame for frame in (1, second, second - 1, second + 1)])
    (tmp_path / "7/pagemap").write_bytes(entries.tobytes())
    for module in ("host.frames", "inspect.digests"):
        monkeypatch.setattr(f"lab.{module}.PROC", tmp_path)
    nodes = two_nodes(tmp_path)
    digester = Digester(frames.Census(-1), nodes, None, compress_every=2)
    stretch = Stretch(7, range(4 * PAGE), True)
    contents = digester.read(stretch, with_forked=True)
    digest = hash(b"x" * PAGE)
    assert {node: list(words) for node, words in contents.digests.items()} == {0: [digest, digest], 1: [digest]}
    assert contents.zeros == {1: 1}
    assert len(contents.compressed) == 2
    assert max(contents.compressed) < 100
    os.truncate(tmp_path / "7/mem", 0)
    with pytest.raises(ProcessLookupError):
        digester.read(stretch, with_forked=True)


def test_a_kernel_that_hides_its_nodes_memory_is_refused(tmp_path):
    with pytest.raises(LabError, match="merge_across_nodes"):
        Nodes(tmp_path)
