"""What a reader should know about a measurement that is still valid."""

import statistics

from lab.plan.model import Plan
from lab.plan.states import State
from lab.plan.values import Swap
from lab.rig.evidence import FleetFacts
from lab.sweep import measurement
from lab.sweep.measurement import Observation, StateData

# A part that was busy for this share of the load is taken to have limited the speed.
SATURATED = 0.85
# The speed was still rising if the load's last third was this many times as fast as its first.
CLIMB = 1.2
RESTLESS = "VMs were restless"


def bottleneck(data: StateData, fleet: FleetFacts) -> str | None:
    """The part other than the web VMs that used all the CPU it could. A vCPU that polls is idle."""
    outcomes = [load.outcome for load in data.loads]
    working_s = (data.usage.balancer_cpu_s or 0) - (data.balancer_polling_s or 0)
    network_s = data.usage.balancer_network_cpu_s or 0
    load_tool_s = sum(outcome.cpu_s or 0 for outcome in outcomes)
    on_its_cpus_s = working_s + load_tool_s if fleet.load_runs_beside_balancer else working_s
    busy_s = {
        "load generator": sum((outcome.cpu_s or 0) / outcome.threads for outcome in outcomes),
        "relay": sum(outcome.relay_cpu_s or 0 for outcome in outcomes),
        # The balancer can run out of its host CPUs, of the one thread that carries its network, or of its vCPUs.
        "balancer": max(on_its_cpus_s / fleet.balancer_cpus, network_s, (working_s - network_s) / fleet.balancer_vcpus),
    }
    seconds = data.reading.seconds or data.usage.elapsed_s or 0
    return next((part for part, cpu_s in busy_s.items() if cpu_s >= SATURATED * seconds > 0), None)


def _rates_by_third(seen: Observation) -> list[float]:
    """Empty if the load was too short to tell."""
    if len(seen.loads) == 1:
        return measurement.partial_rates(seen.loads[0], 3)
    rates = [load.outcome.reading.rps or 0 for load in seen.loads]
    third = len(rates) // 3
    if third < 2:
        return []
    return [statistics.fmean(part) for part in (rates[:third], rates[third:-third], rates[-third:])]


def _was_climbing(seen: Observation) -> bool:
    rates = _rates_by_third(seen)
    return bool(rates) and rates[0] < rates[1] < rates[2] and rates[2] > CLIMB * rates[0]


def warnings(data: StateData, plan: Plan, fleet: FleetFacts) -> list[str]:
    held_back_by = bottleneck(data, fleet)
    last = data.observations[-1]
    has_huge_pages = any(vm.huge_kib for vm in last.after.memory.values())
    conditions = {
        f"the {held_back_by} was the bottleneck": held_back_by,
        "the warm-up ended before the speed was steady": not all(seen.warmup.is_level for seen in data.observations),
        "the speed was still climbing": all(map(_was_climbing, data.observations)),
        "the CPU was throttled": data.usage.throttle_events,
        "the host was swapping": plan.swap == Swap.OFF and data.usage.swapped_pages,
        "the VMs got no huge pages": plan.huge_pages and last.state is State.OFF and not has_huge_pages,
        f"{RESTLESS}: they used CPU while no load ran": fleet.idle and fleet.idle.uses_cpu,
        f"{RESTLESS}: they used their disks while no load ran": fleet.idle and fleet.idle.uses_disk,
    }
    return [warning for warning, applies in conditions.items() if applies]
