"""Simultaneous multithreading (hyperthreading), through the kernel's smt/control."""

from collections.abc import Iterable
from pathlib import Path

from lab.errors import LabError
from lab.host import sysfs

LOCKED = {
    "forceoff": "SMT was forced off until the next boot",
    "notsupported": "this CPU has no SMT, or the firmware or hypervisor hides it",
    "notimplemented": "this kernel cannot switch SMT on this architecture",
    None: "this kernel has no smt/control",
}


def fragile_cpusets(root: Path) -> str | None:
    """Where cgroup v1 has cpusets that do not take a CPU back once it has been offline."""
    for _, folder, kind, options, *_ in map(str.split, (root / "proc/self/mounts").read_text().splitlines()):
        flags = options.split(",")
        is_old_cpuset = kind in ("cgroup", "cpuset") and "cpuset" in flags and "cpuset_v2_mode" not in flags
        if is_old_cpuset and any(root.glob(f".{folder}/*/tasks")):
            return folder
    return None


class Smt:
    def __init__(self, sys: Path = sysfs.SYS) -> None:
        self.cpus = sys / "devices/system/cpu"

    def control(self) -> str | None:
        return sysfs.optional(self.cpus / "smt/control")

    def state(self) -> str | None:
        """`on` or `off`; None where the kernel does not say."""
        return {"1": "on", "0": "off"}.get(sysfs.text_of(self.cpus / "smt/active"))

    def online(self) -> frozenset[int]:
        return sysfs.cpu_list((self.cpus / "online").read_text())

    def switch(self, control: str) -> None:
        if control in LOCKED:
            raise LabError(f"smt/control is never set to {control}: that cannot be undone")
        if self.control() != control:
            sysfs.write(self.cpus / "smt/control", control)

    def switch_from(self, found_control: str | None, found_online: Iterable[int], state: str) -> None:
        """Switch to `on` or `off`. A host that was found with SMT on gets back just the CPUs that it had then."""
        self.switch(state)
        if state == found_control == "on":
            self.set_online(found_online)
        if self.state() != state:
            raise LabError(f"SMT is not {state} after writing that to smt/control", "leave out --smt")

    def set_online(self, wanted: Iterable[int]) -> None:
        """Switching SMT on brings up every CPU, also those that someone had taken offline by hand."""
        online = self.online()
        target = frozenset(wanted)
        for cpu in [*sorted(target - online), *sorted(online - target)]:
            sysfs.write(self.cpus / f"cpu{cpu}/online", int(cpu in target))
