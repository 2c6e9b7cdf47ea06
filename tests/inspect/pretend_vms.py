"""Made-up VMs on a pretend host. Their /proc files are written out and read by the product; the estimate is given."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from unittest import mock

from lab.inspect import survey
from tests.gallery.hosts import HOSTS, KSM, tree

QEMU_MIB = 16
FIRST_PID = 5_000_000


@dataclass(frozen=True)
class Vms:
    """So many VMs that are alike. Sizes are each one's, in MiB."""

    count: int
    # They hold data that is the same in all of them; data of their own; zeros; and data in swap.
    common: int
    unique: int
    zeros: int = 0
    swapped: int = 0
    # These are the sizes of the mappings of guest RAM. The first holds all the data.
    blocks: Sequence[int] = (128,)
    flags: str = "dc mg"
    command: str = "qemu-system-x86_64 -name {name} -chardev socket,id=charmonitor"
    cgroup: str = "0::/machine.slice/machine-qemu-{name}.scope/libvirt/emulator"
    name: str = "web"
    merged: bool = False

    @property
    def resident(self):
        return self.common + self.unique + self.zeros

    @property
    def saving(self):
        return self.common * (1 - 1 / self.count) + self.zeros


def _mapping(start_mib, mib, flags, resident=0, saved=0, swapped=0):
    sizes = {"Rss": resident, "Pss": resident - saved, "Anonymous": resident, "Swap": swapped}
    lines = "".join(f"{name}: {round(size * 1024)} kB\n" for name, size in sizes.items())
    return f"{start_mib << 20:x}-{start_mib + mib << 20:x} rw-p 0 00:00 0\n{lines}VmFlags: rd wr {flags}\n"


def process_files(pid, command, comm=None):
    words = command.split()
    return {
        f"proc/{pid}/comm": comm or words[0].rpartition("/")[2][:15],
        f"proc/{pid}/cmdline": "\0".join([*words, ""]),
        f"proc/{pid}/stat": f"{pid} (x) S 1" + " 0" * 40,
    }


def _write_vm(root, pid, vms, name):
    first, *further = vms.blocks
    smaps = _mapping(0, QEMU_MIB, "", QEMU_MIB)
    smaps += _mapping(QEMU_MIB, first, vms.flags, vms.resident, vms.saving * vms.merged, vms.swapped)
    for place, mib in enumerate(further, 1):
        smaps += _mapping(place << 20, mib, vms.flags)
    files = {f"proc/{pid}/smaps": smaps, f"proc/{pid}/cgroup": vms.cgroup.replace("{name}", name)}
    tree(root, files | process_files(pid, vms.command.replace("{name}", name)))


def _estimate(processes, kinds, changes):
    """What reading these processes would find."""
    parts = []
    for process in processes:
        vms = kinds[process.pid]
        sizes = {"saving_mib": vms.saving, "zero_mib": vms.zeros, "resident_mib": vms.resident}
        if not process.within_reach:
            sizes = dict.fromkeys(sizes, 0)
        parts.append({"pid": process.pid, "name": process.name, "vm": True, **sizes})
    totals = {key: sum(part[key] for part in parts) for key in ("saving_mib", "zero_mib", "resident_mib")}
    further_mib = max(0, totals["saving_mib"] - sum(process.saved_kib for process in processes) / 1024)
    data_mib = totals["resident_mib"] - totals["zero_mib"]
    return {
        **totals,
        "further_mib": further_mib,
        "further_zero_mib": min(further_mib, totals["zero_mib"]),
        "data_mib": data_mib,
        "compressed_mib": data_mib / 2,
        "compressed_sample_pages": 1000,
        "bookkeeping_mib": totals["resident_mib"] / 64,
        "unmergeable_mib": sum(process.unmergeable_kib for process in processes) / 1024,
        "error_mib": 0,
        "sampled_percent": 100,
        "seconds": 1,
        "processes": parts,
        "left_out": [],
        **changes,
    }


def plain_host(ram_mib=16384, available_mib=12000, *, scanning=False, files=None, **changes):
    """A host on which nothing rules KSM."""
    files = {f"{KSM}/run": int(scanning)} | (files or {})
    return replace(HOSTS["nuc"], ram_mib=ram_mib, available_mib=available_mib, files=files, **changes)


def surveyed(root, host, *fleets, only=(), **estimate_changes):
    """What `inspect --estimate --json` prints for root on that host."""
    host.build(root)
    kinds = {}
    for vms in fleets:
        for number in range(1, vms.count + 1):
            pid = FIRST_PID + len(kinds)
            kinds[pid] = vms
            _write_vm(root, pid, vms, f"{vms.name}-{number}")
    with (
        mock.patch("os.geteuid", return_value=0),
        mock.patch.object(survey, "require_access"),
        mock.patch.object(survey, "_ksmd_cpu_percent", return_value=0.0),
        mock.patch.object(survey, "predict", lambda chosen, *_: _estimate(chosen, kinds, estimate_changes)),
    ):
        return survey.survey(estimate=True, only=only, root=root)
