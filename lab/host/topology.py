"""Which CPUs share a core, a cache and a memory node; and which the VMs, the balancer and the load get."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from lab.errors import LabError
from lab.host import sysfs


@dataclass(frozen=True)
class Core:
    cpus: frozenset[int]
    # The lowest CPU under the same last-level cache, which names that cache.
    cache: int
    node: int | None
    # Higher on the faster kind of core, where a CPU has two kinds.
    capacity: int
    # The level of its last cache. A hybrid CPU's low-power cores lie outside the third.
    cache_level: int
    # In isolcpus or nohz_full, with any of its threads: kept free for other work, and perhaps without load balancing.
    isolated: bool
    caches_kib: dict[str, int]
    governor: str | None
    frequency_driver: str | None


def caches(cpu: int, sys: Path = sysfs.SYS) -> dict[int, tuple[int, frozenset[int]]]:
    """By level: the size in KiB of a CPU's data cache, and the CPUs that share it."""
    by_level = {}
    for index in (sys / f"devices/system/cpu/cpu{cpu}/cache").glob("index*"):
        level = sysfs.optional_int(index / "level")
        size = sysfs.optional(index / "size")
        if level and size and sysfs.optional(index / "type") != "Instruction":
            size_kib = int(size.removesuffix("K"))
            by_level[level] = (size_kib, sysfs.cpu_list((index / "shared_cpu_list").read_text()))
    return by_level


def read_cores(allowed: frozenset[int], sys: Path = sysfs.SYS) -> list[Core]:
    """The physical cores that have an online CPU among `allowed`."""
    base = sys / "devices/system/cpu"
    usable = allowed & sysfs.cpu_list((base / "online").read_text())
    efficient = sysfs.cpu_list(sysfs.text_of(sys / "devices/cpu_atom/cpus"))
    # nohz_full reads "(null)" on some kernels when it is empty.
    tickless = sysfs.text_of(base / "nohz_full").removeprefix("(null)")
    isolated = sysfs.cpu_list(sysfs.text_of(base / "isolated")) | sysfs.cpu_list(tickless)
    cores: dict[frozenset[int], Core] = {}
    for cpu in sorted(usable):
        folder = base / f"cpu{cpu}"
        siblings = sysfs.cpu_list((folder / "topology/thread_siblings_list").read_text())
        if siblings in cores:
            continue
        levels = caches(cpu, sys)
        package = sysfs.cpu_list(sysfs.optional(folder / "topology/core_siblings_list") or "0")
        node = next((int(link.name[4:]) for link in folder.glob("node[0-9]*")), None)
        # cpu_capacity also tells favoured cores from their peers on Intel, so the kind of core comes first.
        capacity = int(cpu not in efficient) if efficient else sysfs.optional_int(folder / "cpu_capacity") or 0
        cores[siblings] = Core(
            cpus=siblings & usable,
            cache=min(levels[max(levels)][1] if levels else package),
            node=node,
            capacity=capacity,
            cache_level=max(levels, default=0),
            isolated=bool(siblings & isolated),
            caches_kib={f"L{level}": size for level, (size, _) in sorted(levels.items())},
            governor=sysfs.optional(folder / "cpufreq/scaling_governor"),
            frequency_driver=sysfs.optional(folder / "cpufreq/scaling_driver"),
        )
    return list(cores.values())


def _cpus_of(cores: Iterable[Core]) -> frozenset[int]:
    return frozenset[int]().union(*(core.cpus for core in cores))


MOST_BALANCER_VCPUS = 8


@dataclass(frozen=True)
class Placement:
    guests: frozenset[int]
    balancer: frozenset[int]
    load: frozenset[int]
    # Set only on a host with several memory nodes.
    node: int | None
    balancer_vcpus: int = 1

    def on(self, cores: Sequence[Core]) -> "Placement":
        """The same physical cores, with the CPUs that they have after an SMT switch."""

        def follow(cpus: frozenset[int]) -> frozenset[int]:
            return _cpus_of(core for core in cores if core.cpus & cpus)

        balancer = follow(self.balancer)
        vcpus = min(self.balancer_vcpus, len(balancer))
        return Placement(follow(self.guests), balancer, follow(self.load), self.node, vcpus)


def _suitable(cores: Sequence[Core]) -> list[Core]:
    """Keep the cores that are not isolated and that lie under the last level of cache."""
    free = [core for core in cores if not core.isolated]
    if not free:
        raise LabError(
            "the lab may run only on isolated CPUs, between which the kernel may not spread the VMs",
            "start it without taskset, or outside the cpuset",
        )
    last_level = max(core.cache_level for core in free)
    return [core for core in free if core.cache_level == last_level]


def _groups(cores: Sequence[Core]) -> list[list[Core]]:
    """Group the cores that are alike: of one kind, with as many threads online, and under one last-level cache."""
    groups: dict[tuple[int, int | None, int, int], list[Core]] = {}
    for core in sorted(cores, key=lambda core: min(core.cpus)):
        groups.setdefault((core.cache, core.node, core.capacity, len(core.cpus)), []).append(core)
    return list(groups.values())


def _merit(group: list[Core]) -> tuple[int, ...]:
    """Rank a group for the VMs. Among equals the last wins, since CPU 0 takes most of the host's own interrupts."""
    core = group[0]
    return len(core.cpus), core.capacity, max(core.caches_kib.values(), default=0), min(core.cpus)


def most_cores(cores: Sequence[Core]) -> int:
    """Return how many of these cores the VMs could be given at most."""
    return max(map(len, _groups(_suitable(cores))))


def default_cores(cores: Sequence[Core]) -> int:
    """Return how many cores the VMs can have and still be what limits the speed.

    A request costs the balancer up to as much CPU as it costs a web VM. So the VMs get two cores only if four more of
    their kind are left: three for the balancer and one for the load. Two CPUs are too few to divide, so all share them.
    """
    if all(core.isolated for core in cores):
        return 1
    cores = _suitable(cores)
    best = max(_groups(cores), key=_merit)
    as_fast = [core for core in cores if core.capacity == best[0].capacity]
    if len(as_fast) >= 6 or len(_cpus_of(cores)) == 2:
        return min(2, len(best))
    return 1


def place(cores: Sequence[Core], wanted: int, *, balancer_with_guests: bool = False) -> Placement:
    """The VMs get `wanted` like cores; the balancer and then the load get the best of what is left."""
    several_nodes = len({core.node for core in cores}) > 1
    cores = _suitable(cores)
    fitting = [group for group in _groups(cores) if len(group) >= wanted]
    if not fitting:
        most = most_cores(cores)
        raise LabError(
            f"the VMs are to share {wanted} cores, but this host has at most {most} alike under one cache",
            f"use --cores {most}",
        )
    guests = max(fitting, key=_merit)[-wanted:]
    home = guests[0]
    # The best spare core is on the VMs' node, fast, and under another cache.
    spare = sorted(
        (core for core in cores if core not in guests),
        key=lambda core: (core.node != home.node, -core.capacity, core.cache == home.cache, -min(core.cpus)),
    )
    # The balancer gets a vCPU for each CPU of the VMs, and one core more than they for the thread in which QEMU carries
    # its network. The load tool needs far less, so it is the one to do without a core of its own.
    balancer = [] if balancer_with_guests else spare[: min(wanted, MOST_BALANCER_VCPUS) + 1]
    load = spare[: len(balancer) + 1][-1:]
    return Placement(
        guests=_cpus_of(guests),
        balancer=_cpus_of(balancer or guests),
        balancer_vcpus=min(len(_cpus_of(guests)), len(_cpus_of(balancer)), MOST_BALANCER_VCPUS) or 1,
        load=_cpus_of(load or guests),
        node=home.node if several_nodes else None,
    )


def require_second_threads(cores: Sequence[Core], wanted: int, *, smt_is_off: bool) -> None:
    """Refuse unless `place` gives the VMs cores that have two threads while hyperthreading is on."""
    cores = _suitable(cores)
    if smt_is_off:
        # The kernel hides the second threads for now. Of two kinds of core, only the faster has any.
        fastest = max(core.capacity for core in cores)
        threaded = [core for core in cores if core.capacity == fastest]
    else:
        threaded = [core for core in cores if len(core.cpus) > 1]
    if not threaded:
        raise LabError(
            "--smt on: no core that the lab may use has a second thread online",
            "bring the CPUs that `lscpu` lists as off-line back with `chcpu --enable`, and start the lab without"
            " taskset; or leave out --smt",
        )
    most = most_cores(threaded)
    if wanted > most:
        raise LabError(
            f"--smt on: the VMs are to share {wanted} cores, but at most {most} alike have a second thread",
            f"use --cores {most}",
        )
