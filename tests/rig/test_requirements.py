"""The table of checks, on pretend roots."""

import json
from pathlib import Path

import pytest

from lab.rig import doctor, requirements
from lab.rig.preparation import for_plans
from tests.experiments import experiment
from tests.host.pretend import CPU, KSM_FILES, SWAPS_HEADING, pretend_host

SWAP_FILE = {"proc/swaps": SWAPS_HEADING + "/swap\\040file file 4194304 0 -2"}
ZRAM = SWAPS_HEADING + "/dev/zram0 partition 8388608 0 100\n"
LIMIT = {"ram_limit": "1000M"}
SWAPPING = LIMIT | {"swap": "host"}
IN_A_VM = {"proc/cpuinfo": "flags\t\t: fpu hypervisor"}
PRIVATE_KERNEL = {"proc/sys/kernel/osrelease": "6.12.0-ksmlab-private"}
# Twelve guests need 4,672 MiB with KVM, and 6,336 emulated.
FIVE_GIB = {"proc/meminfo": "MemTotal: 6291456 kB\nMemAvailable: 5242880 kB\nSwapTotal: 0 kB"}
KVM_FAILED = {"run/ksmlab/kvm.json": json.dumps({"boot_id": "this-boot", "accel": "tcg", "reason": "it hung"})}


def cpusets(options):
    return {"proc/self/mounts": f"cgroup /cpuset cgroup rw,{options} 0 0", "cpuset/machine.slice/tasks": ""}


def refusals(host, flags, *, has_image=False):
    planned = experiment(host=for_plans(host), **flags)
    table = requirements.table(planned, host, [] if has_image else planned.settings, Path("results"))
    return requirements.unmet(check for check in table if not check.is_live)


@pytest.mark.parametrize(
    ("changes", "flags"),
    [
        ({}, {}),
        ({}, {"smt": "on,off", "huge_pages": True, "accel": "kvm"}),
        (cpusets("cpuset,cpuset_v2_mode"), {"smt": "on,off"}),
        (SWAP_FILE, LIMIT | {"swap": "zswap"}),
        ({f"sys/{CPU}/smt/control": "notsupported", "sys/kernel/mm/transparent_hugepage/enabled": "[never]"}, {}),
        ({"etc/tmpfiles.d/ksm.conf": "w /sys/kernel/mm/ksm/run - - - - 1"}, {}),
        ({"usr/bin/dnf5": "#!/bin/sh"}, {"guest": "fedora"}),
        ({"usr/bin/ssh": "#!/bin/sh"}, {"tool": "wrk", "load_host": "elsewhere"}),
        (FIVE_GIB, {}),
        (FIVE_GIB | IN_A_VM, {}),
        (PRIVATE_KERNEL, {"mirror": "file:///mirror"}),
    ],
)
def test_a_host_that_has_what_the_plan_needs_is_not_refused(tmp_path, changes, flags):
    assert refusals(pretend_host(tmp_path, changes), flags) == []


@pytest.mark.parametrize(
    ("changes", "flags", "cause", "fix"),
    [
        ({"proc/sys/kernel/arch": "aarch64"}, {}, "this host is aarch64", "use an x86-64 host"),
        ({f"sys/kernel/mm/ksm/{name}": None for name in KSM_FILES}, {}, "has no KSM", "CONFIG_KSM=y"),
        ({"proc/700/comm": "ksmtuned"}, {}, "ksmtuned is running", "systemctl stop ksmtuned"),
        ({"usr/bin/ab": None}, {"tool": "wrk"}, "not installed: ab, wrk", "recommends apache2-utils wrk"),
        ({"etc/os-release": "ID=fedora"}, {}, "not installed: dnf", "sudo dnf install dnf5"),
        ({"usr/bin/mmdebstrap": None}, {}, "not installed: mmdebstrap", "debian-archive-keyring"),
        ({}, {"load_host": "elsewhere"}, "not installed: ssh", "openssh-client"),
        ({}, {"varies": ["cores=2,5"]}, "to share 5 cores", "--cores 4"),
        ({"dev/kvm": None}, {"accel": "kvm"}, "no /dev/kvm", "--accel tcg"),
        ({f"sys/{CPU}/smt/control": "notsupported"}, {"smt": "on,off"}, "this CPU has no SMT", "leave out --smt"),
        ({f"sys/{CPU}/smt/control": "forceoff"}, {"smt": "off"}, "forced off", "leave out --smt"),
        (cpusets("cpuset"), {"smt": "on,off"}, "under /cpuset would lose", "unified_cgroup_hierarchy"),
        ({"sys/kernel/mm/transparent_hugepage/enabled": "[never]"}, {"huge_pages": True}, "turned off", "madvise"),
        ({"sys/kernel/mm/ksm/ksm_zero_pages": None}, {"sets": ["use_zero_pages=on"]}, "neither counts", "take use_"),
        ({}, {"sets": ["advisor_mode=scan-time"]}, "no such setting", "take advisor_mode out"),
        ({"sys/fs/cgroup/cgroup.controllers": None}, LIMIT, "/sys/fs/cgroup is not cgroup v2", "private-kernel.sh"),
        ({"sys/fs/cgroup/cgroup.controllers": "cpu io"}, LIMIT, "no memory controller", "private-kernel.sh"),
        ({"run/systemd/system/init.scope": None}, LIMIT, "not turned on", "private-kernel.sh"),
        ({"proc/pressure/memory": None}, LIMIT, "psi=1", "private-kernel.sh"),
        ({}, SWAPPING, "has no swap", "swapon /ksmlab.swap"),
        ({"proc/swaps": ZRAM + "/swap file 4194304 0 -2"}, SWAPPING, "has 0 MiB of free swap ahead", "swapon -p 101"),
        ({"proc/swaps": ZRAM + "/dev/sda2 partition 1048576 524288 101"}, SWAPPING, "has 512 MiB", "swapon -p 101"),
        (SWAP_FILE | {"proc/sys/vm/swappiness": 0}, SWAPPING, "never swaps", "vm.swappiness=60"),
        (SWAP_FILE | {"sys/module/zswap/parameters/enabled": None}, LIMIT | {"swap": "zswap"}, "no zswap", "--swap"),
        (FIVE_GIB, {"ram_limit": "5G"}, "too little RAM: the limit", "lower --ram-limit"),
        (FIVE_GIB, {"accel": "tcg"}, "needs 6336 MiB, and 5120 MiB", "--vms"),
        (FIVE_GIB | {"dev/kvm": None}, {}, "needs 6336 MiB", "--vms"),
        (FIVE_GIB | IN_A_VM | KVM_FAILED, {}, "needs 6336 MiB", "--vms"),
        (PRIVATE_KERNEL, {}, "no network", "image build --guest debian"),
    ],
)
def test_each_lack_gives_one_refusal_with_its_fix(tmp_path, changes, flags, cause, fix):
    (refusal,) = refusals(pretend_host(tmp_path, changes), flags)
    assert cause in refusal.message
    assert fix in refusal.fix


def test_a_built_image_needs_neither_its_installer_nor_a_network(tmp_path):
    host = pretend_host(tmp_path, PRIVATE_KERNEL | {"usr/bin/mmdebstrap": None})
    assert refusals(host, {}, has_image=True) == []


def test_every_refusal_is_named_and_none_twice(tmp_path):
    host = pretend_host(tmp_path, {"proc/700/comm": "ksmtuned", "dev/kvm": None})
    first_words = [
        refusal.message.split()[0] for refusal in refusals(host, {"accel": "kvm", "varies": ["memory=192,256"]})
    ]
    assert first_words == ["ksmtuned", "--accel"]


def test_a_container_is_refused_since_it_hides_ksmd(tmp_path):
    host = pretend_host(tmp_path, {"proc/30/comm": None})
    table = requirements.table(experiment(), host, [], None)
    (refusal,) = requirements.unmet(check for check in table if check.name == requirements.ALONE)
    assert "ksmd cannot be seen" in refusal.message


def test_doctor_has_every_line_of_the_table_in_its_order(tmp_path):
    host = pretend_host(tmp_path)
    planned = experiment(host=for_plans(host))
    shared = [check.name for check in requirements.table(planned, host, planned.settings, Path("results"))]
    shared.remove(requirements.PROGRAMS)
    assert [check.name for check in doctor.checks_and_trials(planned, host, None) if check.name in shared] == shared


def test_doctor_asks_for_the_emulators_ram_until_kvm_has_worked(tmp_path):
    host = pretend_host(tmp_path, FIVE_GIB | IN_A_VM)
    lines = doctor.checks_and_trials(experiment(host=for_plans(host)), host, None)
    (refusal,) = requirements.unmet(check for check in lines if check.name == "RAM for 12 VMs")
    assert "needs 6336 MiB" in refusal.message
