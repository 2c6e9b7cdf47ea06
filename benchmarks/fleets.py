"""The rows that time one part of the lab: booting and merging."""

from functools import partial

from benchmarks.baselines import KERNEL_DEFAULTS, bare_qemu
from benchmarks.measuring import Figures, announce_accelerator, judge, lab_for, side_by_side, timed
from lab import interrupts, process
from lab.control.merging import FLAT_OUT, merge_until_level
from lab.fleet.spec import Slot
from lab.host.ksm import STOP
from lab.rig.live import one_pool

VMS = 12


def boot(rounds: int) -> None:
    """12 web guests and the balancer, from nothing to serving, against bare QEMU"""
    announce_accelerator()
    with lab_for(vms=VMS) as lab:

        def own() -> Figures:
            figures: Figures = {}
            with interrupts.Cleanup() as cleanup, timed(figures):
                with timed(figures, "of which before any guest"):
                    fleet = cleanup.enter_context(one_pool(lab, VMS)).guests
                fleet.resize(VMS)
                fleet.check_health()
            return figures

        slots = [Slot(number) for number in range(VMS + 1)]
        bare = {
            f"bare, {n} at once": partial(bare_qemu, lab, slots, n)
            for n in (len(lab.placements[lab.cell].guests), VMS + 1)
        }
        found = side_by_side({"lab": own, **bare}, rounds)
    judge("lab / best bare", found["lab"]["seconds"] / min(found[side]["seconds"] for side in bare), at_most=1.15)


def guest(rounds: int) -> None:
    """one guest's boot, with and without the lab's shortcuts"""
    announce_accelerator()
    with lab_for(vms=1) as lab:
        sides = {side: partial(bare_qemu, lab, [Slot(1)], 1, tuned=side == "tuned") for side in ("tuned", "plain")}
        found = side_by_side(sides, rounds + 1)
    judge("tuned / plain", found["tuned"]["seconds"] / found["plain"]["seconds"], at_most=1)


def merge(rounds: int) -> None:
    """reaching `merged` with 12 guests, against ksmd at the kernel's defaults"""
    announce_accelerator()
    with lab_for(vms=VMS) as lab, one_pool(lab, VMS) as rig:
        custody, ksm = lab.custody, lab.custody.ksm
        rig.resize(VMS)

        def reach(settings: dict[str, str]) -> Figures:
            figures: Figures = {}
            custody.unmerge()
            with timed(figures):
                merge_until_level(custody, settings)
            reached = ksm.counters()
            if settings is FLAT_OUT:
                custody.scan(settings)
                process.wait_for(
                    "ten more passes", lambda: ksm.counters().full_scans > reached.full_scans + 10, timeout_s=900
                )
                ksm.run(STOP)
                figures["% of ten more passes"] = 100 * reached.pages_saved / ksm.counters().pages_saved
            return figures | {"pages saved": reached.pages_saved}

        found = side_by_side({"lab": partial(reach, FLAT_OUT), "defaults": partial(reach, KERNEL_DEFAULTS)}, rounds)
    judge("times faster", found["defaults"]["seconds"] / found["lab"]["seconds"], at_least=30)
    judge("% of the sharing that ten more passes reach", found["lab"]["% of ten more passes"], at_least=99)
