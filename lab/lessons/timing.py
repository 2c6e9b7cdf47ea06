"""Lesson: learn which page another process holds, by timing writes to one's own."""

import secrets
import statistics
from collections.abc import Callable

from lab.control.custody import Custody
from lab.control.merging import merge_until_level
from lab.lessons.slides import Result, Show, Slide
from lab.lessons.worker import start_worker

# The pages are named by the keys with which the class picks one.
PAGES = "0123456789abcdef"
# A write can also be slow because something else took the CPU. The median of several rounds leaves that out.
ROUNDS = 7
BAR_WIDTH = 56
# Shows a slide, and waits for one of the keys.
Ask = Callable[[Slide, str], str | None]


def _time_the_writes(custody: Custody, secret: int, *, with_ksm: bool) -> list[float]:
    """The median time of the spy's write to each page, in nanoseconds."""
    # The contents are drawn afresh, so that no process outside the lesson can hold one of the pages.
    seed = secrets.token_hex(16)
    rounds = []
    with start_worker(custody) as keeper, start_worker(custody) as spy:
        keeper.call("hold_candidates", seed=seed, numbers=[secret])
        for _ in range(ROUNDS):
            spy.call("hold_candidates", seed=seed, numbers=list(range(len(PAGES))))
            if with_ksm:
                merge_until_level(custody)
            # The first write of a round is slower than the rest, so no page may always come first.
            order = secrets.SystemRandom().sample(range(len(PAGES)), len(PAGES))
            rounds.append(dict(zip(order, spy.call("write", pages=order), strict=True)))
    return [statistics.median(times[page] for times in rounds) for page in range(len(PAGES))]


def _histogram(times_ns: list[float], top_ns: float) -> list[str]:
    bars = ("=" * max(1, round(BAR_WIDTH * ns / top_ns)) for ns in times_ns)
    return [
        f"page {name} {bar:<{BAR_WIDTH}} {ns:>9,.0f} ns" for name, bar, ns in zip(PAGES, bars, times_ns, strict=True)
    ]


def teach(custody: Custody, ask: Ask | None, show: Show) -> Result:
    """The class picks the keeper's page through `ask`. Without that, it is drawn by lot."""
    custody.unmerge()
    show(
        Slide(
            title="Why strangers must not share pages",
            text=f"Two processes of this lesson stand for two tenants. The keeper holds one of {len(PAGES)} known"
            " pages, as it might hold one version of a library. The spy cannot read the keeper's memory. It makes its"
            f" own copies of all {len(PAGES)}, waits for KSM, and then times a write to each.",
            predict="can the spy tell which page the keeper holds?",
        )
    )
    picked = ask(Slide(title="Pick the keeper's page", text="The spy is not told."), PAGES) if ask else None
    secret = PAGES.index(picked or secrets.choice(PAGES))
    merged = _time_the_writes(custody, secret, with_ksm=True)
    guess = merged.index(max(merged))
    show(
        Slide(
            title=f"KSM on: the spy says page {PAGES[guess]}, and the keeper holds {PAGES[secret]}",
            picture=_histogram(merged, max(merged)),
            predict="why is one write so much slower than the rest?",
        )
    )
    show(
        Slide(
            title="The spy has learned what the keeper holds, and read none of it",
            text="KSM had merged that page with the keeper's, so the kernel had to copy it before the spy could write."
            " The same works between VMs: that is why clouds keep KSM off. Next the spy tries again without KSM.",
            predict="what will the spy see with KSM off?",
        )
    )
    custody.unmerge()
    unmerged = _time_the_writes(custody, secret, with_ksm=False)
    blind_guess = unmerged.index(max(unmerged))
    show(
        Slide(
            title=f"KSM off: the spy says page {PAGES[blind_guess]}, and the keeper holds {PAGES[secret]}",
            picture=_histogram(unmerged, max(*merged, *unmerged)),
            text=f"No page is shared, so the spy can only guess, and is right once in {len(PAGES)} times.",
        )
    )
    return {
        "secret": secret,
        "guess": guess,
        "guess_without_ksm": blind_guess,
        "timings_ns": merged,
        "timings_without_ksm_ns": unmerged,
    }
