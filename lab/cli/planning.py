"""From a command's flags to its experiment."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from lab.cli.output import say

if TYPE_CHECKING:
    from lab.plan.experiment import Experiment
    from lab.plan.resolve import Begun


def experiment_from(
    name: str | None,
    flags: Mapping[str, object],
    sets: Sequence[str] = (),
    varies: Sequence[str] = (),
    begun: "Begun | None" = None,
) -> "Experiment":
    from lab.image.recipe import make_recipe
    from lab.plan.factors import FACTORS
    from lab.plan.layers import Flags
    from lab.plan.resolve import resolve
    from lab.rig.preparation import this_host

    experiment = resolve(name, Flags.of(flags, sets, varies), this_host(), begun)
    make_recipe(experiment.plan, experiment.cells[0].workload)  # so that a missing key shows before anything starts
    if not any(arm.treatment.scans for arm in experiment.plan.arms.values()):
        for key in (key for key in experiment.plan.vary if FACTORS[key].needs_scanning):
            say(f"warning: {key} acts only in the arm scanning, which this plan lacks, so its levels will not differ")
    return experiment


def one_pool_from(name: str | None, flags: Mapping[str, object]) -> "Experiment":
    """For the commands that compare nothing."""
    return experiment_from(name, {**flags, "pairing": "toggle"})
