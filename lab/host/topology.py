"""Read which CPUs share a core, a cache and a memory node."""

from dataclasses import dataclass
from pathlib import Path

from lab.host import sysfs


@dataclass(frozen=True)
class Core:
    cpus: frozenset[int]
    # The lowest CPU under the same last-level cache, which names that cache.
    cache: int
    node: int | None
    # Higher on the faster kind of core, where a CPU has two kinds.
    capacity: int = 0
    # The level of its last cache. A hybrid CPU's low-power cores lie outside the third.
    cache_level: int = 0
    # In isolcpus or nohz_full, with any of its threads: kept free for other work, and perhaps without load balancing.
    isolated: bool = False


def caches(cpu: int, sys: Path = sysfs.SYS) -> dict[int, tuple[int, frozenset[int]]]:
    """By level: the size in KiB of a CPU's data cache, and the CPUs that share it."""
    found = {}
    for index in (sys / f"devices/system/cpu/cpu{cpu}/cache").glob("index*"):
        level, size = sysfs.optional_int(index / "level"), sysfs.optional(index / "size")
        if level and size and sysfs.optional(index / "type") != "Instruction":
            size_kib = int(size.rstrip("KM")) * (1024 if size.endswith("M") else 1)
            found[level] = (size_kib, sysfs.cpu_list((index / "shared_cpu_list").read_text()))
    return found


def read_cores(allowed: frozenset[int], sys: Path = sysfs.SYS) -> list[Core]:
    """The physical cores that have an online CPU among `allowed`."""
    base = sys / "devices/system/cpu"
    usable = allowed & sysfs.cpu_list((base / "online").read_text())
    efficient = sysfs.cpu_list(sysfs.optional(sys / "devices/cpu_atom/cpus") or "")
    # nohz_full reads "(null)" on some kernels when it is empty.
    reserved = (sysfs.optional(base / name) or "" for name in ("isolated", "nohz_full"))
    isolated = frozenset().union(*(sysfs.cpu_list(text) for text in reserved if text[:1].isdigit()))
    cores: dict[frozenset[int], Core] = {}
    for cpu in sorted(usable):
        folder = base / f"cpu{cpu}"
        siblings = sysfs.cpu_list((folder / "topology/thread_siblings_list").read_text())
        levels = caches(cpu, sys)
        package = sysfs.cpu_list(sysfs.optional(folder / "topology/core_siblings_list") or "0")
        node = next((int(link.name[4:]) for link in folder.glob("node[0-9]*")), None)
        # cpu_capacity also tells favoured cores from their peers on Intel, so the kind of core comes first.
        capacity = int(cpu not in efficient) if efficient else sysfs.optional_int(folder / "cpu_capacity") or 0
        cache = min(levels[max(levels)][1] if levels else package)
        core = Core(siblings & usable, cache, node, capacity, max(levels, default=0), bool(siblings & isolated))
        cores.setdefault(siblings, core)
    return list(cores.values())
