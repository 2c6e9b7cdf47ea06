"""Take a plan through a pretend host's checks and placement, a scripted sweep and the report."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from lab.errors import LabError
from lab.plan import forms
from lab.plan.values import spell_counts
from lab.report.kinds import result_of
from lab.report.study import Study
from lab.report.text import findings
from lab.results.run import Run, RunInfo
from lab.rig import requirements, swaps
from lab.rig.preparation import for_plans
from lab.sweep import hazards, runner
from tests.experiments import experiment
from tests.sweep.limited import LimitedRig
from tests.sweep.machine import Machine
from tests.sweep.scripted import Quiet, ScriptedRig, at_kvm_rates

# A verdict takes three repeats.
REPEATS = 3


class Visit(NamedTuple):
    """What a host's owner would be told. A plan that is refused has only its refusal."""

    refusal: LabError | None = None
    cpus: str = ""
    warnings: tuple[str, ...] = ()
    study: Study | None = None

    @property
    def lines(self):
        if self.refusal:
            return f"refused: {self.refusal.with_fix}".splitlines()
        lines = [f"warning: {warning}" for warning in self.warnings]
        lines += [f"{topic}: {text}" for topic, text in result_of(self.study).summary()]
        if on_hyperthreading := findings.hyperthreading(self.study):
            lines.append(f"In full: {on_hyperthreading}")
        return "\n".join(lines).splitlines()


def _shortened(planned, host, plan, flags):
    """The same experiment with fewer counts, short loads and few repeats, which is enough for made-up numbers."""
    if planned.plan.ram_limit:
        return planned
    counts = planned.plan.vms
    fewer = {"vms": spell_counts({*counts[:2], counts[-1]}), "repeats": REPEATS, "pairing": planned.pairing.value}
    if planned.plan.seconds:
        fewer |= {"seconds": 1, "warmup_seconds": 1}
    return replace(
        experiment(plan, host=for_plans(host), seed=1, **flags | fewer), pairing_reason=planned.pairing_reason
    )


def _cpus(planned, host):
    placement = requirements.placement_for(planned.settings[0], host)
    vms, balancer, load = map(spell_counts, (placement.guests, placement.balancer, placement.load))
    return f"VMs on {vms}; balancer on {balancer}; load on {load}; {planned.pairing}"


def refusals(planned, host):
    """The checks that would ask the machine that runs the tests are left out."""
    table = requirements.table(planned, host, planned.settings, Path("results"))
    return requirements.unmet(check for check in table if not check.is_live)


def visit(name, plan, folder, **flags):
    host = Machine(name).host
    planned = experiment(plan, host=for_plans(host), seed=1, **flags)
    if unmet := refusals(planned, host):
        return Visit(unmet[0])
    planned = _shortened(planned, host, plan, flags)
    info = RunInfo(
        plan=forms.stored(planned),
        contrast=planned.contrast,
        seed=planned.seed,
        accel="kvm",
        host=host.facts_for(requirements.placement_for(planned.settings[0], host).guests),
        finished=False,
    )
    run = Run.create(folder, info)
    hazards.announce(run, [*hazards.of_the_host(info, busy=0), *swaps.left_out(planned, host)])
    rig = (LimitedRig if planned.plan.ram_limit else ScriptedRig)(at_kvm_rates, host=name)
    runner.sweep(planned, rig, run, Quiet())
    study = Study.of(Run.open(folder))
    warnings = [*run.info.warnings, *(warning for row in study.rows for warning in hazards.of_a_row(row, host))]
    return Visit(None, _cpus(planned, host), tuple(dict.fromkeys(warnings)), study)
