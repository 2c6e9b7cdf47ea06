"""Open the lab and the run's folder, and hand both to the runner."""

import logging
from pathlib import Path

from lab import interrupts
from lab.control import checks
from lab.control.awake import kept_awake
from lab.host import packages, perf
from lab.load.generator import local_version
from lab.load.remote import Peer
from lab.load.tools import TOOLS
from lab.plan.experiment import Experiment
from lab.plan.schedule import Block
from lab.plan.values import Pairing
from lab.results.run import Run
from lab.rig import swaps
from lab.rig.live import LiveRig
from lab.rig.preparation import open_lab
from lab.sweep import hazards, record, resume, runner
from lab.sweep.progress import Progress

log = logging.getLogger(__name__)
_PAIRINGS = {
    Pairing.TWINS: "pairing: twins. Two sets of VMs take the load in turn, one with KSM and one without",
    Pairing.TOGGLE: "pairing: toggle. Each state of KSM is measured after the other, because {}",
}


def sweep(experiment: Experiment, out: Path, stored: Run | None, progress: Progress) -> list[Block]:
    """Run into `out`, or continue the `stored` run there. Return the blocks still without a valid result."""
    plan = experiment.plan
    tools = sorted({setting.plan.tool for setting in experiment.settings})
    checks.root()
    peers = {}
    # Before the lab opens, so that no image is built for a host that cannot be reached.
    if plan.load_host:
        packages.require(["ssh"])
        peers = {tool: Peer.reach(plan.load_host, TOOLS[tool]) for tool in tools}

    with open_lab(experiment, resume.kept(stored, experiment) if stored else None, out) as lab, kept_awake():
        versions = {tool: peers[tool].tool_version if peers else local_version(TOOLS[tool]) for tool in tools}
        info = record.describe(lab, versions)
        with interrupts.shielded():
            if stored:
                resume.require_same_lab(stored.info, info)
                stored.mend_tail()
                run = stored
            else:
                run = Run.create(out, info)
                record.keep_workloads(experiment, run)
            for image in lab.images.values():
                image.keep_for(out)
        log.info(_PAIRINGS[experiment.pairing].format(experiment.pairing_reason))
        busy = hazards.busy_cpus(lab.placements[lab.setting])
        hazards.announce(run, [*hazards.of_the_host(info, busy), *swaps.left_out(experiment, lab.custody.host)])
        rig = LiveRig(lab, peers.get(tools[0]), perf.available() if plan.perf else ())
        unfinished = runner.sweep(experiment, rig, run, progress)
        if not unfinished:
            for image in lab.images.values():
                image.release_from(out)
        return unfinished
