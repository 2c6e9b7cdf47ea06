"""The estimate against what the kernel then saves on real web guests, and the single file against the command."""

import json
import subprocess
import sys
from contextlib import ExitStack
from unittest.mock import ANY

import pytest

from lab.inspect import sampling, survey
from tests.inspect.sharers import ksm_set, merge, mergeable_mib
from tests.support import COMMAND, KSM, ROOT, counter, descendants, guests, ksmlab

pytestmark = [pytest.mark.vm, pytest.mark.long]
# `shell`, but for the choice of huge pages, which it has no flag for.
LAB = """
import sys
from benchmarks.measuring import lab_for
from lab.rig.live import one_pool
from lab.rig.shell import run_inside
with lab_for(vms=3, accel="tcg", huge_pages=sys.argv[1] == "True") as lab, one_pool(lab, 3) as fleet:
    fleet.resize(3)
    sys.exit(run_inside(lab.custody, fleet.guests, ["sh", "-c", sys.argv[2]]))
"""
WARM_UP = "ab -q -n 1000 -c 8 $LAB_URL >/dev/null || exit; "
IDLE = "echo ready; read line"
LOADED = "ab -q -t 240 -n 1000000 -c 8 $LAB_URL >/dev/null & echo ready; read line; kill $!"

# These follow the clock, the host's free RAM, or how many processes share QEMU's libraries.
MOVING = {"seconds", "ksmd_cpu_percent", "full_scans", "pages_scanned"}
DRIFTING = {"available_mib", "free_mib", "more_vms", "more_vms_without_ksm", "reserve_mib", "used_mib", "vm_mib"}


def steady(text):
    """A survey, with some tolerance for what differs between any two runs."""

    def loosened(fields):
        drifting = {key: pytest.approx(fields[key], rel=0.1, abs=2) for key in DRIFTING & fields.keys()}
        return fields | drifting | dict.fromkeys(MOVING & fields.keys(), ANY)

    return json.loads(text, object_hook=loosened)


def assert_same_json(single_file, lab, *, run):
    """Both commands must read the same memory, so the VMs are held still, and any outside the sandbox are hidden."""
    libvirtd, _ = descendants(lab, "libvirtd")[0]
    inside = ["nsenter", f"--target={libvirtd.pid}", "--pid", "--mount"]
    with ExitStack() as stack:
        for vm in guests(lab).values():
            vm.suspend()
            stack.callback(vm.resume)
        if run:
            merge()
            (KSM / "run").write_text("1")
            stack.callback((KSM / "run").write_text, "0")
        alone = json.loads(ksmlab("--estimate", "--json", command=inside + single_file).stdout)
        installed = ksmlab("inspect", "--estimate", "--json", command=inside + COMMAND).stdout
    assert len(alone["processes"]) == 4
    assert alone["advice"]["already_on"] == run
    assert alone == steady(installed)


@pytest.mark.usefixtures("image")
@pytest.mark.parametrize("huge", [False, True], ids=["small", "huge"])
@pytest.mark.parametrize("script", [IDLE, LOADED], ids=["idle", "loaded"])
def test_the_estimate_is_within_5_percent_of_what_the_kernel_then_saves(script, huge, monkeypatch, single_file):
    argv = [sys.executable, "-c", LAB, str(huge), WARM_UP + script]
    with subprocess.Popen(argv, cwd=ROOT, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as lab:
        assert lab.stdout.readline() == "ready\n"
        pids = [vm.pid for vm in guests(lab).values()]
        with ksm_set():
            # khugepaged fills huge pages even in a VM that is held still.
            if not huge:
                assert_same_json(single_file, lab, run=False)
            huge_mib = mergeable_mib(pids, "AnonHugePages")
            estimate = json.loads(ksmlab("inspect", "--estimate", "--json").stdout)["estimate"]
            # As on a host with four times the data that can be hashed.
            monkeypatch.setattr(sampling, "MOST_PAGES", int(estimate["data_mib"] * 256 / 4))
            part = survey.survey(estimate=True)["estimate"]
            before_mib = mergeable_mib(pids, "Pss")
            merge(passes=8)
            # The zeros of a huge page are freed when ksmd splits it, which can take a pass for each.
            left_mib = huge_mib
            while left_mib > (left_mib := mergeable_mib(pids, "AnonHugePages")):
                merge(passes=2)
            freed_mib = before_mib - mergeable_mib(pids, "Pss")
            counted_mib = counter("pages_sharing") / 256
            if not huge:
                assert_same_json(single_file, lab, run=True)
        lab.communicate("\n")
    print(
        f"\nestimated {estimate['saving_mib']} MiB ({estimate['zero_mib']} zeros) of {estimate['resident_mib']}"
        f" ({huge_mib:.0f} huge, {left_mib:.0f} left); freed {freed_mib:.1f}; pages_sharing {counted_mib:.1f};"
        f" from {part['sampled_percent']}% of the contents {part['saving_mib']} +- {part['error_mib']}"
    )
    assert lab.returncode == 0
    assert bool(huge_mib) == huge
    assert estimate["saving_mib"] == pytest.approx(freed_mib, rel=0.05)
    assert part["sampled_percent"] < 30
    assert part["saving_mib"] == pytest.approx(freed_mib, rel=0.05)
