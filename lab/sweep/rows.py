"""A row: the conditions that the plan set, the figures that were measured, and whether they count."""

from lab.plan.experiment import Experiment, PlannedSetting
from lab.plan.factors import LISTED
from lab.plan.schedule import Block
from lab.plan.values import Pairing, spell_counts
from lab.plan.workload import DISK
from lab.results.files import scrub
from lab.results.info import RunInfo, now
from lab.results.row import FailedBy, FailedIn, Row, environment_of
from lab.rig.evidence import FleetFacts, LoadRun, Shortage
from lab.sweep import cautions, fits, validity
from lab.sweep.columns import Columns, figures, ratio
from lab.sweep.measurement import Measurement, StateData


def conditions(experiment: Experiment, info: RunInfo, block: Block, label: str, fleet: FleetFacts | None) -> Columns:
    """The conditions that the plan set for a row, and its place in the run."""
    setting = block.setting
    plan = setting.plan
    return {
        "repeat": block.repeat,
        "block": block.number,
        "time": now(),
        "vms": block.vms,
        "ksm": plan.states[label],
        "label": label,
        "smt": info.planned_smt(setting.smt),
        "concurrency": setting.concurrency,
        "clients": setting.concurrency,
        "accel": info.accel,
        "environment": environment_of(info.accel, info.host.get("virtual_machine")),
        "verified": True,
        "guest": DISK if setting.serving.disk else plan.guest,
        "workload": info.plan["workload"],
        "tool": plan.tool,
        "keep_alive": plan.keep_alive,
        "huge_pages": plan.huge_pages,
        "guest_cpus": spell_counts(fleet.guest_cpus) if fleet else None,
        "pairing": experiment.pairing,
        "roles_swapped": False if experiment.pairing is Pairing.TWINS else None,
        "balancer_merged": experiment.merges_balancer(setting),
        "private_kernel": info.host.get("private_kernel"),
        "free_page_reporting": plan.free_page_reporting,
        "ram_limit": plan.ram_limit,
        "swap": plan.swap if plan.ram_limit else None,
        **{key: level for key, level in setting.levels.items() if key not in LISTED},
    }


def failed(conditions: Columns, problems: list[str], where: FailedIn) -> Row:
    """A row without figures."""
    first_lines = [scrub(problem.splitlines()[0]) for problem in problems]
    return Row.model_validate(conditions | {"valid": False, "problems": first_lines, "failed_in": where})


def _shortage(shortage: Shortage, cause: FailedBy | None) -> Columns:
    return {
        "fits": cause is None,
        "failed_by": cause,
        "charged_mib": round(shortage.charged_mib, 2),
        "memory_stall_percent": round(shortage.stall_percent, 2),
    }


def unfit(conditions: Columns, shortage: Shortage, cause: FailedBy) -> Row:
    """A result, though it has no speed: these VMs did not serve in their RAM limit."""
    return Row.model_validate(conditions | _shortage(shortage, cause))


def judged(conditions: Columns, measurement: Measurement, setting: PlannedSetting, fleet: FleetFacts) -> Row:
    """The row of a measurement: its figures, and whether they may be believed."""
    own = measurement.own
    columns = conditions | figures(measurement, fleet) | _validity(measurement, setting, conditions["smt"])
    columns["warnings"] = cautions.warnings(own, setting.plan, fleet)
    columns["bottleneck"] = cautions.bottleneck(own, fleet)
    if setting.plan.ram_limit:
        return _under_the_limit(conditions, columns, own, setting)
    return Row.model_validate(columns)


def _under_the_limit(conditions: Columns, columns: Columns, data: StateData, setting: PlannedSetting) -> Row:
    """The row with whether its VMs fit."""
    (seen,) = data.observations
    charge = seen.after.charge
    assert charge
    swap_reads = seen.after.swap_reads_since(seen.before)
    stall_percent = min(100, ratio(data.usage.memory_stall_s, data.usage.elapsed_s, 100) or 0)
    shortage = Shortage(charge.kills, stall_percent, charge.charged_mib, fits.reads_percent(swap_reads, data.reading))
    was_answered = validity.was_answered(data, setting)
    cause = fits.failed_by(shortage, setting.plan, booted=True, answered=was_answered)
    held = {key: round(getattr(charge, key), 2) for key in ("swap_mib", "swap_limit_mib", "zswap_mib")}
    held["swap_reads"] = swap_reads
    held["complete"] = data.reading.complete
    held["set_aside_mib"] = round(conditions["ram_limit"] - charge.limit_mib, 2)
    # VMs that are short of RAM may well fail to serve. That is a result, unless something else disturbed them.
    if cause and (charge.kills or not was_answered) and columns["failed_in"] is not FailedIn.SHARED:
        return unfit(conditions | held, shortage, cause)
    undecided = {} if columns["valid"] else {"fits": None, "failed_by": None}
    return Row.model_validate(columns | held | _shortage(shortage, cause) | undecided)


def _validity(measurement: Measurement, setting: PlannedSetting, planned_smt: str | None) -> Columns:
    ends = [seen.end for seen in measurement.own.observations]
    disturbances = [problem for end in ends for problem in validity.disturbances(end, setting.plan, planned_smt)]
    own_problems = validity.problems(measurement.own, setting)
    twin_problems = validity.problems(measurement.twin, setting) if measurement.twin else []
    failed_in = None
    if disturbances or (own_problems and twin_problems):
        failed_in = FailedIn.SHARED
    elif own_problems:
        failed_in = FailedIn.STATE
    elif twin_problems:
        failed_in = FailedIn.TWIN
    problems = [*dict.fromkeys(disturbances), *own_problems]
    problems += [f"in its twin, {problem}" for problem in twin_problems if problem not in own_problems]
    return {"valid": failed_in is None, "problems": list(map(scrub, problems)), "failed_in": failed_in}


def raw_output(data: StateData) -> tuple[str, str]:
    """The load tool's own output: of the measurement, and of the warm-up."""

    def joined(loads: list[LoadRun]) -> str:
        if len(loads) == 1:
            return loads[0].outcome.output
        return "".join(f"--- load {number}\n{load.outcome.output}" for number, load in enumerate(loads, 1))

    return joined(data.loads), joined([load for seen in data.observations for load in seen.warmup.loads])
