"""`footprint show`, and what `footprint trace` refuses before it boots anything."""

import json
import shlex
from dataclasses import replace

import pytest
from typer.testing import CliRunner

from lab.cli import footprint
from lab.control import checks
from lab.errors import BadInput
from lab.host import record
from lab.results import trace
from tests.footprint.made_up import looping_guest, trace_of
from tests.support import ksmlab


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A request touches 128 KiB, of which half is shared."""
    path = tmp_path_factory.mktemp("trace")
    trace.save(trace_of([looping_guest(16, 16)] * 3), path)
    return path


def run(*words):
    return CliRunner().invoke(footprint.app, list(map(str, words)), catch_exceptions=False).stdout


def pretend_host(monkeypatch, *, has_kvm):
    """Bare metal with a last-level cache of 6 MiB."""
    host = record.current_host()
    cores = [replace(core, caches_kib={"L2": 512, "L3": 6144}) for core in host.online_cores]
    facts = {**host.facts, "virtual_machine": False}
    host = replace(host, online_cores=cores, facts=facts, has_kvm_device=has_kvm)
    monkeypatch.setattr(record, "current_host", lambda: host)


def caches_in(output):
    return sorted({row["cache_mib"] for row in json.loads(output)["curves"]})


def test_the_terminal_output(folder, snapshot):
    assert (
        ksmlab("footprint", "show", folder, "--cache", "1M", "--vms", "1-12", env={"COLUMNS": "80"}).stdout == snapshot
    )


def test_an_ascii_terminal_gets_the_chart_in_ascii(folder):
    assert "?" not in ksmlab("footprint", "show", folder, "--cache", "1M", env={"PYTHONIOENCODING": "ascii"}).stdout


def test_the_json_has_a_row_for_each_count(folder):
    shown = json.loads(run("show", folder, "--cache", "0.25M", "--vms", "40", "--json"))
    assert shown["footprints"][0] == {"kernel_args": "nokaslr", "request_kib": 128, "shared_kib": 64}
    assert [(row["kernel_args"], row["vms"], row["misses_off"]) for row in shown["curves"]] == [
        ("nokaslr", 40, 2048),
        ("", 40, 2048),
    ]
    assert shown["model"].startswith("MODEL")


def test_the_shipped_trace_is_the_default():
    assert json.loads(run("show", "--cache", "3M", "--json"))["source"] == trace.load(trace.SHIPPED).source.model_dump()


def test_the_default_caches_are_the_posts_and_the_hosts(folder, monkeypatch):
    pretend_host(monkeypatch, has_kvm=False)
    assert caches_in(run("show", folder, "--json")) == [3, 6]


def test_without_linux_the_default_is_the_posts_cache(folder, monkeypatch):
    monkeypatch.setattr(footprint.sys, "platform", "darwin")
    assert caches_in(run("show", folder, "--json")) == [3]


def test_a_host_without_kvm_gets_no_sweep(folder, monkeypatch):
    pretend_host(monkeypatch, has_kvm=False)
    assert "sweep" not in run("show", folder)


def test_a_host_with_kvm_gets_a_sweep_that_runs_past_the_parting(folder, monkeypatch):
    pretend_host(monkeypatch, has_kvm=True)
    shown = json.loads(run("show", folder, "--json"))
    words = shlex.split(shown["sweep"])
    counts = [int(count) for count in words[words.index("--vms") + 1].split(",")]
    parts_at = next(parting["vms"] for parting in shown["partings"] if parting["cache_mib"] == 6)
    assert min(counts) < parts_at < max(counts)
    assert shown["sweep"] in run("show", folder)
    assert "kernel_args=nokaslr" in words
    ksmlab(*words[words.index("sweep") :], "--dry-run", status=0)


@pytest.mark.parametrize(("name", "start"), [("a.png", b"\x89PNG"), ("a.SVG", b"<?xml"), ("new/a.pdf", b"%PDF")])
def test_the_slide_is_of_the_kind_that_its_name_says_and_is_labelled(folder, tmp_path, name, start):
    run("show", folder, "--cache", "1M", "--out", tmp_path / name)
    assert (tmp_path / name).read_bytes().startswith(start)
    if name != "a.png":
        assert b"MODEL of cache misses" in (tmp_path / name).read_bytes()


@pytest.mark.parametrize("spelt", ["1,2", "1M,2M", "1 MiB, 2 MiB", "1024K,2mb", "1M 2M"])
def test_sizes_may_be_written_as_people_write_them(folder, spelt):
    assert caches_in(run("show", folder, "--cache", spelt, "--vms", "1", "--json")) == [1, 2]


@pytest.mark.parametrize(
    ("flag", "value", "limit"),
    [
        *(("--cache", value, "256K to 1G") for value in ("0", "2G", "-3M", "nan", "3X", "", "1,2,3,4,5")),
        *(("--vms", value, "1 to 250") for value in ("0", "251", "1-33", "12-1", "many", "")),
        ("--out", "slide.gif", ".png, .svg or .pdf"),
    ],
)
def test_a_value_past_a_limit_is_told_the_limit(folder, flag, value, limit):
    with pytest.raises(BadInput, match=flag) as refusal:
        run("show", folder, f"{flag}={value}")
    assert limit in refusal.value.fix


def test_a_trace_is_never_overwritten(folder, monkeypatch):
    monkeypatch.setattr(checks, "root", lambda: None)
    with pytest.raises(BadInput, match="holds a trace already"):
        run("trace", "--out", folder)


def test_a_disk_cannot_be_traced(tmp_path, monkeypatch):
    monkeypatch.setattr(checks, "root", lambda: None)
    (tmp_path / "mine.toml").write_text('disk = "web.qcow2"')
    with pytest.raises(BadInput, match="only the lab's own guest"):
        run("trace", "--workload", tmp_path / "mine.toml", "--out", tmp_path / "out")
