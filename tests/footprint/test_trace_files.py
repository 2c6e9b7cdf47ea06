"""A trace on disk, whole and damaged."""

import json
import lzma
from dataclasses import replace

import pytest

from lab.errors import BadInput
from lab.results import trace
from tests.footprint.made_up import numbers, random_trace, trace_of


def as_lists(recorded):
    return {
        kernel_args: [(guest.pages.tolist(), guest.shared.tolist(), [*map(list, guest.requests)]) for guest in guests]
        for kernel_args, guests in recorded.fleets.items()
    }


@pytest.fixture
def folder(tmp_path):
    trace.save(random_trace(), tmp_path)
    return tmp_path


def test_a_trace_is_read_as_it_was_written(folder):
    assert as_lists(trace.load(folder)) == as_lists(random_trace())


def test_its_description_may_be_saved_by_a_windows_editor(folder):
    info = folder / "trace.json"
    info.write_text(info.read_text(), encoding="utf-8-sig", newline="\r\n")
    assert trace.load(folder).source == random_trace().source


def flip_a_bit(content):
    return content[:500] + bytes([content[500] ^ 1]) + content[501:]


@pytest.mark.parametrize(
    ("name", "damage", "cause"),
    [
        ("lines.xz", lambda content: content[:-1], "cut short"),
        ("lines.xz", lambda content: b"", "cut short"),
        ("lines.xz", flip_a_bit, "lines.xz"),
        ("lines.xz", lambda content: lzma.compress(lzma.decompress(content)[:-4]), "does not match"),
        ("lines.xz", lambda content: lzma.compress(lzma.decompress(content) + bytes(4)), "does not match"),
        ("lines.xz", lambda content: lzma.compress(b"\xff" * 100_000), "does not match"),
        ("trace.json", lambda content: content[:100], "line"),
        ("trace.json", lambda content: b"[]", "dictionary"),
        ("trace.json", lambda content: content.replace(b'"pages": 40', b'"pages": 39'), "does not match"),
        ("trace.json", lambda content: content.replace(b'"requests": 60', b'"requests": 0'), "requests cannot be 0"),
        ("trace.json", lambda content: content.replace(b'"nokaslr"', b'""'), "fleets"),
        ("trace.json", lambda content: content.replace(b'"static"', b'"a; b"'), "workload"),
    ],
)
def test_damage_is_named(folder, name, damage, cause):
    (folder / name).write_bytes(damage((folder / name).read_bytes()))
    with pytest.raises(BadInput, match=f"is damaged: .*{cause}"):
        trace.load(folder)


@pytest.mark.parametrize(("name", "cause"), [("lines.xz", "lines.xz is missing"), ("trace.json", "has no trace.json")])
def test_a_missing_file_is_named(folder, name, cause):
    (folder / name).unlink()
    with pytest.raises(BadInput, match=cause):
        trace.load(folder)


@pytest.mark.parametrize("lines", [[], [40 * 64]])
def test_a_request_must_touch_lines_of_its_guests_pages(tmp_path, lines):
    guest = random_trace().fleets[""][0]
    trace.save(trace_of([replace(guest, requests=[numbers([1]), numbers(lines)])] * 3), tmp_path)
    with pytest.raises(BadInput, match="is damaged"):
        trace.load(tmp_path)


def test_a_newer_format_asks_for_an_upgrade(folder):
    (folder / "trace.json").write_text(json.dumps({"format": 2}))
    with pytest.raises(BadInput, match="format 2, from a newer ksmlab"):
        trace.load(folder)


def test_the_shipped_trace_takes_at_most_2_mib():
    assert 0 < sum(file.stat().st_size for file in trace.SHIPPED.iterdir()) <= 2 << 20
