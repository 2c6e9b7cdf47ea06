"""Whether a run gave the effect that the 2015 post describes a chance to show."""

from collections.abc import Sequence
from dataclasses import dataclass

from lab.analysis.setting import boots_own_disk
from lab.plan.states import KNEE_2015
from lab.results.run import RunInfo
from lab.results.settings import Setting

CACHE_2015_MIB = 3
# The post saw KSM ahead only where a VM had less of the cache than this.
ROOM_BELOW_MIB = CACHE_2015_MIB / KNEE_2015


@dataclass(frozen=True)
class CacheConditions:
    """What decides whether merging can ease the pressure on the CPU's cache. What is not known is None."""

    cache_mib: float | None
    guest_cpus: int | None
    kaslr: bool | None

    def cache_per_guest_mib(self, vms: int) -> float | None:
        return None if self.cache_mib is None else self.cache_mib / vms

    def with_room(self, counts: Sequence[int]) -> list[int]:
        """The counts at which the VMs took turns on their CPUs, and were as short of cache as in 2015."""
        if self.cache_mib is None or self.guest_cpus is None:
            return []
        return [vms for vms in counts if vms > self.guest_cpus and self.cache_mib / vms < ROOM_BELOW_MIB]


def cache_conditions(info: RunInfo, setting: Setting) -> CacheConditions:
    fleet = info.fleet_of(setting)
    caches = fleet.caches_kib if fleet else info.host.get("caches_kib")
    cpus = (fleet or info).placement.get("guests")
    arguments = fleet.kernel_args if fleet else setting["kernel_args"]
    if arguments is None:
        arguments = info.kernel_args
    # A user's disk boots its own kernel. The recorded arguments are then the balancer's.
    known = arguments is not None and not boots_own_disk(info, setting)
    return CacheConditions(
        cache_mib=caches[max(caches)] / 1024 if caches else None,
        guest_cpus=len(cpus) if isinstance(cpus, list) else None,
        kaslr="nokaslr" not in str(arguments).split() if known else None,
    )
