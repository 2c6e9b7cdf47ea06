"""The gallery's hosts. Each is a small description, from which `build` writes the files that the lab reads.

They are modelled on common machines, and none is a copy of a real one.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from lab.host import packages
from lab.host.packages import Family
from lab.host.record import read_host
from lab.plan.values import spell_counts

CPU = "sys/devices/system/cpu"
KSM = "sys/kernel/mm/ksm"
KSM_FILES = {
    "run": 0,
    "pages_to_scan": 100,
    "sleep_millisecs": 20,
    "max_page_sharing": 256,
    "merge_across_nodes": 1,
    "use_zero_pages": 0,
    "smart_scan": 1,
    "advisor_mode": "[none] scan-time",
    **dict.fromkeys(("pages_shared", "pages_sharing", "pages_unshared", "pages_volatile"), 0),
    **dict.fromkeys(("full_scans", "pages_scanned", "ksm_zero_pages", "general_profit"), 0),
}
SWAPS_HEADING = "Filename Type Size Used Priority\n"
DEBIAN = 'PRETTY_NAME="Debian GNU/Linux 13 (trixie)"\nID=debian\nVERSION_ID="13"\nVERSION_CODENAME=trixie'
UBUNTU = 'PRETTY_NAME="Ubuntu 24.04 LTS"\nID=ubuntu\nID_LIKE=debian\nVERSION_ID="24.04"\nVERSION_CODENAME=noble'
FEDORA = 'PRETTY_NAME="Fedora Linux 43 (Workstation Edition)"\nID=fedora\nVERSION_ID=43'
ALMALINUX = 'PRETTY_NAME="AlmaLinux 9.5"\nID="almalinux"\nID_LIKE="rhel centos fedora"\nVERSION_ID="9.5"'
_ROOT_DEVICES = {"zfs": "rpool/ROOT/pve-1"}


def tree(root, files, under=""):
    """Write the files. One whose value is None is left out."""
    for name, value in files.items():
        if value is not None:
            path = root / under / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(f"{value}".removesuffix("\n") + "\n")
    return root


class Cache(NamedTuple):
    """A last-level cache, with the CPUs of each core under it."""

    mib: int
    cores: Sequence[Sequence[int]]
    node: int = 0


class Swap(NamedTuple):
    name: str
    mib: int
    used_kib: int = 0
    priority: int = -2


class Arc(NamedTuple):
    """ZFS's cache."""

    mib: int
    least_mib: int


def threaded(cores, apart):
    """Cores of two threads. Linux mostly numbers all the first threads, and then the second ones."""
    return [[core, core + apart] for core in cores]


def single(cores):
    return [[core] for core in cores]


@dataclass(frozen=True)
class PretendHost:
    """A host with systemd, cgroup v2 and KVM, on which set-up has installed the lab's programs."""

    cpu: str
    caches: Sequence[Cache]
    ram_mib: int
    # This is MemAvailable, which leaves out ZFS's cache.
    available_mib: int
    os_release: str = DEBIAN
    family: Family = Family.DEBIAN
    kernel: str = "6.12.0-pretend"
    e_cores: Sequence[int] = ()
    # These were taken offline by hand, which leaves smt/control at "on".
    offline: Sequence[int] = ()
    # The driver and its governor. A VM has neither.
    cpufreq: tuple[str, str] | None = ("intel_pstate", "powersave")
    is_virtual: bool = False
    huge_pages: str = "[always] madvise never"
    root_fs: str = "ext4"
    swaps: Sequence[Swap] = ()
    arc: Arc | None = None
    runs_ksmtuned: bool = False
    # The programs that it has besides the lab's.
    programs: Sequence[str] = ("sudo", "apt-get")
    # Further files by their path from the root. They replace the usual ones, and None leaves one out.
    files: Mapping[str, object] = field(default_factory=dict)

    @property
    def cores(self):
        return [core for cache in self.caches for core in cache.cores]

    @property
    def cpus(self):
        return {cpu for core in self.cores for cpu in core}

    @property
    def has_second_threads(self):
        return any(len(core) > 1 for core in self.cores)

    def build(self, root, online=None, smt_control=None):
        """Write /sys, /proc, /etc and the programs under `root`, and return the product's own record of them.

        `online` and `smt_control` show the host after a switch of SMT.
        """
        found_control = "on" if self.has_second_threads else "notsupported"
        self._write_cpus(root, online or self.cpus - set(self.offline), smt_control or found_control)
        tree(root, self._system() | self._memory() | self._processes() | self._programs() | dict(self.files))
        for program in root.glob("usr/*bin/*"):
            program.chmod(0o755)
        return read_host(root)

    def _write_cpus(self, root, online, smt_control):
        """Show the CPUs as the kernel does while just these are online. An offline one has no topology or cache."""
        has_siblings = any(len(online.intersection(core)) > 1 for core in self.cores)
        summary = {
            "online": spell_counts(online),
            "present": spell_counts(self.cpus),
            "smt/control": smt_control,
            "smt/active": int(has_siblings),
        }
        # The first CPU cannot be taken offline, so it has no such file.
        switches = {f"cpu{cpu}/online": int(cpu in online) for cpu in self.cpus - {0}}
        tree(root, summary | switches, CPU)
        for cache in self.caches:
            sharers = online & {cpu for core in cache.cores for cpu in core}
            for core in cache.cores:
                siblings = online.intersection(core)
                for cpu in siblings:
                    tree(root, self._cpu_files(cache, siblings, sharers), f"{CPU}/cpu{cpu}")
        if self.e_cores:
            kinds = {"cpu_atom": online.intersection(self.e_cores), "cpu_core": online.difference(self.e_cores)}
            tree(root, {f"{kind}/cpus": spell_counts(cpus) for kind, cpus in kinds.items()}, "sys/devices")

    def _cpu_files(self, cache, siblings, sharers):
        files = {
            "topology/thread_siblings_list": spell_counts(siblings),
            f"node{cache.node}/cpulist": spell_counts(sharers),
            "cache/index3/level": 3,
            "cache/index3/type": "Unified",
            "cache/index3/size": f"{cache.mib * 1024}K",
            "cache/index3/shared_cpu_list": spell_counts(sharers),
        }
        if self.cpufreq:
            files["cpufreq/scaling_driver"], files["cpufreq/scaling_governor"] = self.cpufreq
        return files

    def _system(self):
        flags = "fpu lm vmx hypervisor" if self.is_virtual else "fpu lm vmx"
        root_device = _ROOT_DEVICES.get(self.root_fs, "/dev/nvme0n1p3")
        mounts = (
            f"{root_device} / {self.root_fs} rw 0 0\n"
            "proc /proc proc rw 0 0\n"
            "sysfs /sys sysfs rw 0 0\n"
            "cgroup2 /sys/fs/cgroup cgroup2 rw 0 0\n"
            "tmpfs /run tmpfs rw 0 0"
        )
        return {
            "etc/os-release": self.os_release,
            "dev/kvm": "",
            "run/systemd/system/init.scope": "",
            "proc/cpuinfo": f"model name\t: {self.cpu}\nflags\t\t: {flags}",
            "proc/mounts": mounts,
            "proc/self/mounts": mounts,
            "proc/self/status": f"Cpus_allowed_list:\t{spell_counts(self.cpus)}",
            "proc/sys/kernel/arch": "x86_64",
            "proc/sys/kernel/osrelease": self.kernel,
            "proc/sys/kernel/random/boot_id": "this-boot",
            "sys/fs/cgroup/cgroup.controllers": "cpuset cpu io memory pids",
            "sys/fs/cgroup/cgroup.subtree_control": "cpu memory pids",
        }

    def _memory(self):
        swap_kib = sum(device.mib * 1024 for device in self.swaps)
        sizes_kib = {
            "MemTotal": self.ram_mib * 1024,
            "MemFree": self.available_mib * 768,
            "MemAvailable": self.available_mib * 1024,
            "SwapTotal": swap_kib,
            "SwapFree": swap_kib - sum(device.used_kib for device in self.swaps),
        }
        files = {
            "proc/meminfo": "\n".join(f"{name}: {kib} kB" for name, kib in sizes_kib.items()),
            "proc/swaps": SWAPS_HEADING,
            "proc/pressure/memory": "some avg10=0.00 avg60=0.00 avg300=0.00 total=0",
            "proc/sys/vm/swappiness": 60,
            "sys/kernel/mm/transparent_hugepage/enabled": self.huge_pages,
            "sys/module/zswap/parameters/enabled": "N",
            **{f"{KSM}/{name}": value for name, value in KSM_FILES.items()},
        }
        for device in self.swaps:
            kind = "partition" if device.name.startswith("/dev/") else "file"
            files["proc/swaps"] += f"{device.name} {kind} {device.mib * 1024} {device.used_kib} {device.priority}\n"
            if device.name.startswith("/dev/zram"):
                folder = f"sys/block/{device.name.removeprefix('/dev/')}"
                stored = device.used_kib * 1024
                files[f"{folder}/disksize"] = device.mib << 20
                files[f"{folder}/backing_dev"] = "none"
                files[f"{folder}/mm_stat"] = f"{stored} {stored // 4} {stored // 4} 0 {stored // 4} 0 0 0 0"
        if self.arc:
            files["proc/spl/kstat/zfs/arcstats"] = (
                "9 1 0x01 3 816 5120000000 91000000000000\nname type data\n"
                f"c_min 4 {self.arc.least_mib << 20}\nc_max 4 {self.arc.mib << 20}\nsize 4 {self.arc.mib << 20}"
            )
        return files

    def _processes(self):
        # The seventh field after the name holds the flag of a kernel thread.
        files = {"proc/30/comm": "ksmd", "proc/30/stat": "30 (ksmd) S 2 0 0 0 -1 2097216" + " 0" * 30}
        if self.runs_ksmtuned:
            files["proc/900/comm"] = "ksmtuned"
            files["proc/900/cmdline"] = "/bin/bash\0/usr/sbin/ksmtuned\0"
            files["proc/900/stat"] = "900 (ksmtuned) S 1 0 0 0 -1 4194368" + " 0" * 30
        return files

    def _programs(self):
        """Set-up installs what the family has packages of. Enterprise Linux's QEMU is not on the path."""
        table = packages.programs()
        names = ["python3", "systemctl", "systemd-inhibit", *self.programs]
        names += [name for name in packages.in_group("core", "debian", "fedora") if self.family in table[name].packages]
        return {f"usr/bin/{name}": "#!/bin/sh" for name in names}


_SERVER = PretendHost(
    cpu="Pretend Xeon",
    caches=[Cache(24, threaded(range(8), 16), node=0), Cache(24, threaded(range(8, 16), 16), node=1)],
    offline=range(28, 32),
    ram_mib=131072,
    available_mib=126000,
    cpufreq=("intel_cpufreq", "performance"),
    root_fs="xfs",
    swaps=[Swap("/dev/dm-1", 4096)],
)
_PROXMOX = PretendHost(
    cpu="Pretend Xeon E",
    caches=[Cache(12, threaded(range(6), 6))],
    # ZFS's cache holds half of the RAM, so MemAvailable alone would leave no room for a sweep.
    ram_mib=16384,
    available_mib=2400,
    arc=Arc(8192, least_mib=512),
    root_fs="zfs",
    family=Family.PROXMOX,
    kernel="6.14.0-pretend-pve",
    cpufreq=("intel_pstate", "performance"),
    huge_pages="always [madvise] never",
    runs_ksmtuned=True,
    programs=["pveversion", "apt-get", "qemu-img", "zfs"],
    files={
        "etc/ksmtuned.conf": "# KSM_THRES_COEF=20",
        "etc/systemd/system/multi-user.target.wants/ksmtuned.service": "[Service]\nExecStart=/usr/sbin/ksmtuned",
    },
)
HOSTS = {
    "nuc": PretendHost(
        cpu="Pretend Core i3",
        caches=[Cache(3, threaded(range(2), 2))],
        ram_mib=8192,
        available_mib=7400,
        cpufreq=("intel_cpufreq", "schedutil"),
        swaps=[Swap("/dev/sda3", 4096)],
    ),
    "desktop": PretendHost(
        cpu="Pretend Core i5",
        caches=[Cache(6, single(range(4)))],
        ram_mib=16384,
        available_mib=12000,
        os_release=UBUNTU,
        family=Family.UBUNTU,
        huge_pages="always [madvise] never",
        swaps=[Swap("/swap.img", 4096, used_kib=512)],
        programs=["sudo", "apt-get", "siege"],
        # Ubuntu's QEMU package turns KSM on at boot.
        files={"etc/default/qemu-kvm": "KSM_ENABLED=AUTO", f"{KSM}/run": 1},
    ),
    "laptop": PretendHost(
        cpu="Pretend Core i7 U",
        caches=[Cache(12, [[0, 1], [2, 3], *single(range(4, 12))])],
        e_cores=range(4, 12),
        ram_mib=16384,
        available_mib=11000,
        os_release=FEDORA,
        family=Family.FEDORA,
        huge_pages="always [madvise] never",
        root_fs="btrfs",
        swaps=[Swap("/dev/zram0", 8192, used_kib=204800, priority=100)],
        programs=["sudo", "btrfs", "gnome-shell"],
    ),
    "ryzen": PretendHost(
        cpu="Pretend Ryzen 9 X3D",
        caches=[Cache(96, threaded(range(8), 16)), Cache(32, threaded(range(8, 16), 16))],
        ram_mib=65536,
        available_mib=60000,
        cpufreq=("amd-pstate-epp", "powersave"),
        swaps=[Swap("/dev/nvme0n1p4", 8192)],
    ),
    "server": replace(
        _SERVER,
        os_release=ALMALINUX,
        family=Family.ENTERPRISE,
        kernel="5.14.0-pretend.el9",
        programs=["sudo", "dnf"],
        files={"usr/libexec/qemu-kvm": "#!/bin/sh"},
    ),
    # The same two sockets and offline siblings, under a system on which sweeps run.
    "server-debian": _SERVER,
    "proxmox": _PROXMOX,
    # The same node, once its owner has stopped ksmtuned as the lab says.
    "proxmox-untuned": replace(_PROXMOX, runs_ksmtuned=False),
    "cloud": PretendHost(
        cpu="Pretend cloud vCPU",
        caches=[Cache(32, threaded(range(2), 2))],
        ram_mib=16384,
        available_mib=15400,
        os_release=UBUNTU,
        family=Family.UBUNTU,
        cpufreq=None,
        is_virtual=True,
        huge_pages="always [madvise] never",
    ),
    "vagrant": PretendHost(
        cpu="Pretend nested vCPU",
        caches=[Cache(16, [[0, 1], [2, 3], [4, 5], [6, 7]])],
        ram_mib=8192,
        available_mib=7400,
        os_release=FEDORA.replace("Workstation", "Cloud"),
        family=Family.FEDORA,
        huge_pages="always [madvise] never",
        root_fs="btrfs",
        swaps=[Swap("/dev/zram0", 8192, priority=100)],
        programs=["sudo", "btrfs"],
        cpufreq=None,
        is_virtual=True,
    ),
    # A hypervisor that is given no topology makes each vCPU a socket, with a cache of its own.
    "sockets": PretendHost(
        cpu="Pretend nested vCPU",
        caches=[Cache(16, [[cpu]]) for cpu in range(4)],
        ram_mib=8192,
        available_mib=7400,
        cpufreq=None,
        is_virtual=True,
    ),
}
