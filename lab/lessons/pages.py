"""Lesson: watch identical pages merge, and split again on a write."""

import mmap
import statistics
from dataclasses import dataclass, field

from lab import interrupts, process
from lab.control.custody import Custody
from lab.control.merging import FLAT_OUT
from lab.errors import LabError
from lab.host.frames import merged_pages
from lab.host.ksm import STOP
from lab.lessons.slides import Result, Show, Slide
from lab.lessons.worker import Worker, scan_until_exact, start_worker

NAMES = "ABC"
# Each process holds COMMON pages that all have and OWN that only it has. A writes to WRITTEN of the common ones.
COMMON = 24
OWN = 8
WRITTEN = 8
# ksmd takes about a second a pass, so that the eye can follow.
SLOWLY = FLAT_OUT | {"pages_to_scan": "4", "sleep_millisecs": "40", "use_zero_pages": "0"}
FRAME_S = 0.1


@dataclass
class Board:
    """Draws the processes' pages as the kernel has them, and checks its counters at each step."""

    custody: Custody
    # By its name, each process and the address of its pages.
    addresses: dict[str, tuple[Worker, int]]
    steps: list[Result] = field(default_factory=list)

    def picture(self) -> list[str]:
        lines = [f"{'':11}{f'{COMMON} pages, the same in all three':<{2 * COMMON + 2}}{OWN} of its own"]
        for name, (worker, address) in self.addresses.items():
            area = range(address, address + (COMMON + OWN) * mmap.PAGESIZE)
            marks = ["#" if merged else "." for merged in merged_pages(worker.child.pid, area)]
            lines.append(f"process {name}  {' '.join(marks[:COMMON])}   {' '.join(marks[COMMON:])}")
        counters = self.custody.ksm.counters()
        run = self.custody.ksm.settings()["run"]
        figures = f"run={run}   full_scans={counters.full_scans}   pages_shared={counters.pages_shared}"
        return [
            *lines,
            f"{'':11}. a private page    # a merged page",
            "",
            f"{figures}   pages_sharing={counters.pages_sharing}",
        ]

    def scan(self, show: Show, title: str) -> list[str]:
        """Let ksmd make three passes, and return the picture from just before it was stopped."""
        ksm = self.custody.ksm
        # The pass under way may be partial; after it, one takes checksums and one merges.
        goal = ksm.counters().full_scans + 3
        watch = self.custody.newcomer_watch()
        self.custody.scan(SLOWLY)

        def done() -> bool:
            watch()
            show(Slide(title=title, text="ksmd visits a few pages at a time.", picture=self.picture(), seconds=FRAME_S))
            return ksm.counters().full_scans >= goal

        process.wait_for("ksmd to finish three passes", done, timeout_s=60, every_s=FRAME_S)
        # ksmd stops before any slide waits, since a scanner left running could reach memory that appears meanwhile.
        scanning = self.picture()
        ksm.run(STOP)
        return scanning

    def verify(self, step: str, shared: int, sharing: int) -> None:
        """Record the step, and end the lesson if the kernel's counters are not what its slides will say."""
        counters = self.custody.ksm.counters()
        expected = {"expected_pages_shared": shared, "expected_pages_sharing": sharing}
        self.steps.append(
            {"step": step, **expected, "pages_shared": counters.pages_shared, "pages_sharing": counters.pages_sharing}
        )
        if (counters.pages_shared, counters.pages_sharing) != (shared, sharing):
            raise LabError(
                f"{step}: expected pages_shared={shared} and pages_sharing={sharing},"
                f" but the kernel counts {counters.pages_shared} and {counters.pages_sharing}",
                "run `ksmlab inspect`: max_page_sharing below 3, or merge_across_nodes=0, would explain it",
            )


def teach(custody: Custody, show: Show) -> Result:
    sharing = COMMON * (len(NAMES) - 1)
    custody.unmerge()
    with interrupts.Cleanup() as cleanup:
        workers = {name: cleanup.enter_context(start_worker(custody)) for name in NAMES}
        addresses = {
            name: (worker, worker.call("hold_pages", common=COMMON, own=OWN)) for name, worker in workers.items()
        }
        board = Board(custody, addresses)

        def slide(title: str, text: str, predict: str = "") -> None:
            show(Slide(title=title, text=text, picture=board.picture(), predict=predict))

        slide(
            "Three processes hold identical pages",
            "Memory comes in pages of 4 KiB. Kernel Samepage Merging (KSM) has a scanner, ksmd, that looks for pages"
            " with the same content and keeps one copy. pages_shared counts the copies kept; pages_sharing, the"
            " pages saved.",
            "when ksmd has run, what will pages_shared and pages_sharing be?",
        )
        scanning = scan_until_exact(custody.ksm, lambda: board.scan(show, "run=1: ksmd scans"), sharing)
        board.verify("merged", COMMON, sharing)
        show(
            Slide(
                title="They merged",
                text=f"{COMMON * len(NAMES)} pages became {COMMON}, which saves {sharing}. Nothing happened in"
                " the first pass: ksmd merges only pages that it has seen unchanged twice.",
                picture=scanning,
                predict="run=0 stops ksmd. Do the pages stay merged?",
            )
        )
        board.verify("stopped", COMMON, sharing)
        slide(
            "run=0: still merged",
            "Only the scanner has stopped. The saving stays, at no cost in CPU.",
            f"A now writes one byte to {WRITTEN} merged pages and to its {OWN} own. What do B and C see? Which"
            " is slower?",
        )
        unmerged_ns = statistics.median(workers["A"].call("write", pages=list(range(COMMON, COMMON + OWN))))
        merged_ns = statistics.median(workers["A"].call("write", pages=list(range(WRITTEN))))
        board.verify("written", COMMON, sharing)
        slide(
            "Copy-on-write",
            f"The kernel gave A its own copies first, so B and C see no change. A write took {merged_ns:,.0f} ns on"
            f" a merged page and {unmerged_ns:,.0f} ns on a private one. So a program can guess a page, time a write,"
            " and learn whether someone else holds it, as `lesson timing` shows.",
            f"pages_sharing still reads {sharing}, since only ksmd updates it. What will it be after another scan?",
        )
        scan_until_exact(custody.ksm, lambda: board.scan(show, "run=1: ksmd scans again"), sharing - WRITTEN)
        board.verify("rescanned", COMMON, sharing - WRITTEN)
        slide(
            "The counter catches up",
            f"{sharing} - {WRITTEN} = {sharing - WRITTEN}. B and C still share those pages, so pages_shared is"
            " unchanged.",
            "what does run=2 do?",
        )
        custody.unmerge(then_stop=False)
        board.verify("unmerged", 0, 0)
        slide(
            "run=2: everything is unmerged",
            "Every process has its own copies again, and the host needs the RAM for them.",
        )
    return board.steps[0] | {"steps": board.steps, "write_merged_ns": merged_ns, "write_unmerged_ns": unmerged_ns}
