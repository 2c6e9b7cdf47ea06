"""From a command's flags to its experiment."""

from collections.abc import Mapping, Sequence
from pathlib import Path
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
    from lab.image.disk_format import require_usable
    from lab.image.recipe import make_recipe
    from lab.plan.factors import FACTORS
    from lab.plan.layers import Flags
    from lab.plan.resolve import resolve
    from lab.plan.serving import DISK
    from lab.rig.preparation import this_host

    experiment = resolve(name, Flags.of(flags, sets, varies), this_host(), begun)
    # So that a missing key, or a file that is no disk, shows before anything starts.
    make_recipe(experiment.plan, experiment.cells[0].serving.image_workload)
    for file in {cell.serving.disk for cell in experiment.cells}:
        if file:
            require_usable(file.path)
    if flags.get("workload") and experiment.cells[0].workload.name == DISK != Path(str(flags["workload"])).stem:
        say("warning: the disk brings its own server, so the workload is not used")
    if not any(arm.treatment.scans for arm in experiment.plan.arms.values()):
        for key in (key for key in experiment.plan.vary if FACTORS[key].needs_scanning):
            say(f"warning: {key} acts only in the arm scanning, which this plan lacks, so its levels will not differ")
    return experiment


def one_pool_from(name: str | None, flags: Mapping[str, object]) -> "Experiment":
    """For the commands that compare nothing."""
    return experiment_from(name, {**flags, "pairing": "toggle"})
