"""One plain pretend host, whose files a test changes one at a time. tests/gallery has whole hosts of many kinds."""

from lab.host import packages
from lab.host.record import read_host
from lab.plan.values import spell_counts
from tests.gallery.hosts import SWAPS_HEADING, tree

CPU = "devices/system/cpu"
KSM_FILES = {
    "run": 0,
    "pages_to_scan": 100,
    "sleep_millisecs": 20,
    "max_page_sharing": 256,
    "merge_across_nodes": 1,
    "use_zero_pages": 0,
    "ksm_zero_pages": 0,
}
# Four cores of two threads, with systemd, KVM and 16 GiB, on which every shipped plan without swap can start.
DESKTOP = {
    "etc/os-release": 'PRETTY_NAME="Debian GNU/Linux 12 (bookworm)"\nID=debian\nVERSION_CODENAME=bookworm',
    "dev/kvm": "",
    "run/systemd/system/init.scope": "",
    "proc/cpuinfo": "model name\t: Pretend CPU\nflags\t\t: fpu vmx",
    "proc/meminfo": "MemTotal: 16777216 kB\nMemAvailable: 14680064 kB\nSwapTotal: 0 kB",
    "proc/swaps": SWAPS_HEADING,
    "proc/pressure/memory": "some avg10=0.00 avg60=0.00 avg300=0.00 total=0",
    "proc/self/mounts": "/dev/sda2 / ext4 rw 0 0\nsysfs /sys sysfs rw 0 0",
    "proc/sys/kernel/arch": "x86_64",
    "proc/sys/kernel/osrelease": "6.12.0-pretend",
    "proc/sys/kernel/random/boot_id": "this-boot",
    "proc/sys/vm/swappiness": 60,
    "proc/30/comm": "ksmd",
    # The seventh field after the name holds the flag of a kernel thread.
    "proc/30/stat": "30 (ksmd) S 2 0 0 0 -1 2097216",
    f"sys/{CPU}/smt/control": "on",
    f"sys/{CPU}/smt/active": 1,
    "sys/fs/cgroup/cgroup.controllers": "cpu memory",
    "sys/fs/cgroup/cgroup.subtree_control": "cpu",
    "sys/kernel/mm/transparent_hugepage/enabled": "[always] madvise never",
    "sys/module/zswap/parameters/enabled": "N",
    **{f"sys/kernel/mm/ksm/{name}": value for name, value in KSM_FILES.items()},
    **{f"usr/bin/{name}": "#!/bin/sh" for name in packages.in_group("core", "debian")},
}
FOUR_CORES = [[[0, 4], [1, 5], [2, 6], [3, 7]]]


def write_cpus(sys, sockets, efficient=""):
    """`sockets` is a list of sockets, each a list of cores, each a list of CPUs. Return all the CPUs."""
    everything = [cpu for socket in sockets for core in socket for cpu in core]
    tree(sys, {f"{CPU}/online": spell_counts(everything), "devices/cpu_atom/cpus": efficient})
    for node, socket in enumerate(sockets):
        shared = spell_counts(cpu for core in socket for cpu in core)
        cache = {"level": 3, "size": "8192K", "type": "Unified", "shared_cpu_list": shared}
        for core in socket:
            place = {"topology/thread_siblings_list": spell_counts(core), f"node{node}/cpulist": shared}
            for cpu in core:
                tree(sys, cache, f"{CPU}/cpu{cpu}/cache/index3")
                tree(sys, place, f"{CPU}/cpu{cpu}")
    return everything


def pretend_host(root, changes=None, sockets=FOUR_CORES, efficient=""):
    """The desktop, with `changes` to its files."""
    cpus = write_cpus(root / "sys", sockets, efficient)
    tree(root, {"proc/self/status": f"Cpus_allowed_list:\t{spell_counts(cpus)}"} | DESKTOP | (changes or {}))
    for program in root.glob("usr/*bin/*"):
        program.chmod(0o755)
    return read_host(root)
