"""`inspect` on real, paused QEMUs."""

import json
import os
import re
import subprocess
from contextlib import ExitStack

import psutil
import pytest

from lab.inspect import processes, survey
from tests.inspect.sharers import QEMU, holder, ksm_set, merge, mergeable_mib, paused_qemu
from tests.support import COMMAND, KSM, ksm_settings, ksmlab

pytestmark = pytest.mark.kernel
ODD_NAME = b'a"b\\c\n\r\x1b[2J,{x}\xff'


def backend(*objects):
    """The guest's RAM, with a NUMA node for each object."""
    size = 32 // len(objects)
    return [
        word
        for node, backend_type in enumerate(objects)
        for word in ("-object", f"{backend_type},id=m{node},size={size}M,prealloc=on", "-numa", f"node,memdev=m{node}")
    ]


@pytest.fixture
def vms(tmp_path):
    teardown = "-async-teardown" in subprocess.check_output([QEMU, "-help"], text=True)
    commands = {
        "unnamed": [],
        "odd": ["-name", b"guest=" + ODD_NAME.replace(b",", b",,") + b",debug-threads=on"],
        "off": ["-name", "twin", "-machine", "mem-merge=off", "-chardev", "null,id=charmonitor"],
        "memfd": ["-name", "twin", *backend("memory-backend-memfd")],
        "private memfd": backend("memory-backend-memfd,share=off"),
        "half": backend("memory-backend-ram", f"memory-backend-file,mem-path={tmp_path},share=on"),
        "locked": ["-overcommit", "mem-lock=on"],
        "with a helper": ["-async-teardown"] if teardown else ["-run-with", "async-teardown=on"],
    }
    with ksm_set(), ExitStack() as stack:
        pids = {key: stack.enter_context(paused_qemu(*words)).pid for key, words in commands.items()}
        pids["renamed"] = stack.enter_context(paused_qemu(called="/opt/hypervisor")).pid
        pids["impostor"] = stack.enter_context(holder("hold(pattern(1, 1))", called="/usr/bin/kvm")).pid
        yield pids


def test_every_vm_is_found_once_with_its_ram_and_what_keeps_ksm_from_it(vms):
    seen = json.loads(ksmlab("inspect", "--json", "--estimate").stdout)
    by_pid = {vm["pid"]: vm for vm in seen["processes"]}
    listed = {key: by_pid[pid] for key, pid in vms.items()}
    assert not listed.pop("impostor")["vm"]
    assert [child.pid in by_pid for child in psutil.Process(vms["with a helper"]).children()] == [False]
    assert all(vm["vm"] for vm in listed.values())
    assert min(vm["resident_mib"] for vm in listed.values()) >= 32
    assert {vm["saved_mib"] for vm in listed.values()} == {0}
    assert listed["odd"]["name"] == ODD_NAME.decode(errors="replace")
    assert listed["unnamed"]["name"] == "qemu-system-x86"
    # In whole banks of 16 MiB, since the firmware adds a little.
    blocked = {}
    for key, vm in listed.items():
        for obstacle in vm["unmergeable"]:
            blocked[key] = (obstacle["reason"], obstacle["resident_mib"] // 16)
    assert blocked == {"off": ("mem-merge=off", 2), "memfd": ("memfd", 2), "half": ("shared", 1)}
    assert "virsh edit twin" in listed["off"]["unmergeable"][0]["fix"]
    assert seen["memory_mib"] == psutil.virtual_memory().total >> 20
    assert seen["risk"] is None

    predicted = {vm["pid"]: vm["saving_mib"] for vm in seen["estimate"]["processes"]}
    before = {pid: by_pid[pid]["pss_mib"] for pid in vms.values()}
    merge()
    after = {vm["pid"]: vm["pss_mib"] for vm in survey.survey()["processes"]}
    for key, pid in vms.items():
        assert predicted[pid] == pytest.approx(before[pid] - after[pid], rel=0.05, abs=0.2), key


def test_a_real_qemus_size_counts_its_dimms_and_what_virtio_mem_was_asked_for():
    dimm = "-object memory-backend-ram,id=a,size=128M -device pc-dimm,memdev=a"
    virtio_mem = "-object memory-backend-ram,id=b,size=2G -device virtio-mem-pci,memdev=b,requested-size=64M"
    with paused_qemu("-m", "32,slots=2,maxmem=4G", *dimm.split(), *virtio_mem.split()) as qemu:
        [vm] = (process for process in processes.find(False) if process.pid == qemu.pid)
    # The firmware and its tables add a little.
    assert (vm.touched_kib + vm.untouched_kib) / 1024 == pytest.approx(32 + 128 + 64, abs=4)


def test_only_one_tenants_vms_are_estimated_and_the_others_are_listed_with_the_fix():
    names = ("red-1", "red-2", "blue-1")
    with ksm_set(), ExitStack() as stack:
        for name in names:
            stack.enter_context(paused_qemu("-name", name))
        stack.enter_context(paused_qemu("-name", "blue-2", "-machine", "mem-merge=off"))
        before = ksm_settings()
        seen = json.loads(ksmlab("inspect", "--estimate", "--only", "red-*", "--json").stdout)
        assert "red-1, red-2" in ksmlab("inspect", "--estimate", "--only", "green*", status=2).stderr
        assert ksm_settings() == before
    assert [vm["name"] for vm in seen["estimate"]["processes"]] == ["red-1", "red-2"]
    assert [(vm["name"], "mem-merge=off" in vm["fix"]) for vm in seen["advice"]["outsiders"]] == [("blue-1", True)]
    assert seen["advice"]["enable"] == "unsure"
    assert seen["advice"]["gain_mib"] < 1


def test_a_name_stays_text_on_the_terminal_and_in_metrics_that_promtool_accepts(vms):
    text = ksmlab("inspect", "--estimate", "--full")
    assert not re.search("[\x1b\r]", text.stdout)
    assert not text.stderr
    assert "\\x1b[2J" in text.stdout
    metrics = subprocess.check_output([*COMMAND, "inspect", "--estimate", "--prometheus"], env={"LC_ALL": "POSIX"})
    subprocess.run(["promtool", "check", "metrics"], input=metrics, check=True)
    values = dict(line.rsplit(" ", 1) for line in metrics.decode().splitlines() if not line.startswith("#"))
    labels = rf'name="a\"b\\c\n\\r\\x1b[2J,{{x}}�",pid="{vms["odd"]}",kind="vm"'
    resident_mib = int(values[f"ksmlab_process_resident_bytes{{{labels}}}"]) / 2**20
    assert resident_mib == pytest.approx(mergeable_mib([vms["odd"]], "Rss"), abs=0.1)
    assert int(values["ksmlab_estimate_saving_bytes"]) > 0
    assert values["ksmlab_side_channel_open"] == "0"


def test_the_risk_is_stated_while_ksmd_runs_or_pages_stay_merged(monkeypatch):
    monkeypatch.setattr(survey, "SAMPLE_S", 0)
    with ksm_set():
        with holder("hold(pattern(1, 1) * 2)"):
            assert survey.survey()["risk"] is None
            merge()
            assert "side channel" in ksmlab("inspect").stdout
        stale = survey.survey()
        assert stale["counters"]["pages_sharing"]
        assert stale["risk"] is None
        (KSM / "run").write_text("1")
        assert "side channel" in survey.survey()["risk"]


def test_without_the_right_to_see_frames_the_estimate_is_refused():
    command = ["setpriv", "--bounding-set=-sys_admin", *COMMAND]
    assert "not in a container" in ksmlab("inspect", "--estimate", command=command, status=1).stderr


def test_a_terminal_gets_progress_that_stays_out_of_the_data():
    screen, terminal = os.openpty()
    with holder("hold(pattern(1, 32))"), os.fdopen(screen, "rb", 0) as shown, os.fdopen(terminal, "wb") as stderr:
        data = subprocess.check_output(
            [*COMMAND, "inspect", "--estimate", "--json"], stderr=stderr, env={"TERM": "xterm"}
        )
        os.set_blocking(screen, False)
        assert b"Reading memory" in shown.read(4096)
        assert "estimate" in json.loads(data)
