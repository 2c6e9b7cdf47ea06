"""The row that times the lab's way of merging."""

from functools import partial

from benchmarks.measuring import Figures, announce_accelerator, judge, lab_for, side_by_side, timed
from lab import process
from lab.control.merging import FLAT_OUT, merge_until_level
from lab.host.ksm import STOP
from lab.rig.live import one_pool

VMS = 12
KERNEL_DEFAULTS = {"advisor_mode": "none", "pages_to_scan": "100", "sleep_millisecs": "20", "smart_scan": "1"}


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
