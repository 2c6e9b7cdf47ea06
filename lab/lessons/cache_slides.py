"""The cache lesson's charts, and what may be said of them. Every claim is read off the figures as they are shown."""

from collections.abc import Sequence
from typing import Annotated

from pydantic import BaseModel, Field

from lab.lessons.slides import Slide
from lab.words import listed

BAR_WIDTH = 38
# Among six intervals one may miss 1 by chance, so a control fails only if it is clearly off.
CONTROL_MARGIN = 1.1
Positive = Annotated[float, Field(ge=1e-6, le=1e6)]


class Ratio(BaseModel):
    """Merged speed over unmerged speed, with its 95% interval."""

    copies: Annotated[int, Field(ge=1, le=10**6)]
    ratio: Positive
    low: Positive
    high: Positive

    def side(self, margin: float = 1) -> int:
        """1 for a clear gain and -1 for a clear loss, by the figures as they are shown; otherwise 0."""
        if round(self.low, 2) > margin:
            return 1
        if round(self.high, 2) < 1 / margin:
            return -1
        return 0


Ratios = Annotated[list[Ratio], Field(min_length=1, max_length=100)]


class CacheFigures(BaseModel):
    set_mib: Positive
    cache_mib: Positive
    repeats: Annotated[int, Field(ge=1, le=10**6)]
    ratios: Ratios
    control_ratios: Ratios


def _chart(ratios: Sequence[Ratio], top: float) -> list[str]:
    """A bar for each ratio, on a scale that ends at `top`."""
    lines = [f"copies  {'merged speed / unmerged speed':<{BAR_WIDTH}}  ratio  95% interval"]
    for row in ratios:
        bar = list(("#" * round(row.ratio / top * BAR_WIDTH)).ljust(BAR_WIDTH))
        bar[max(0, round(BAR_WIDTH / top) - 1)] = "|"
        lines.append(f"{row.copies:>6}  {''.join(bar)}  {row.ratio:5.2f}  {row.low:.2f} to {row.high:.2f}")
    return [*lines, f"{'':8}| marks 1: no gain"]


def _top(ratios: Sequence[Ratio]) -> float:
    return max(1.25, *(row.ratio for row in ratios))


def _at(ratios: Sequence[Ratio]) -> str:
    return f"N = {listed([str(row.copies) for row in ratios])}"


def _why(first: Ratio, set_mib: float, cache_mib: float) -> str:
    """Explain the first gain by the size of the cache, or say that the size does not explain it."""
    needed = f"{first.copies} unmerged sets need {first.copies * set_mib:.0f} MiB"
    if first.copies * set_mib <= cache_mib:
        return (
            f"{needed}, which the {cache_mib:g} MiB cache should hold. So this core probably has less of it: other work"
            " uses it too, and smaller caches lie before it."
        )
    return f"{needed}, and overflow the {cache_mib:g} MiB cache."


def identical_sets(ratios: Sequence[Ratio], set_mib: float, cache_mib: float) -> Slide:
    if gains := [row for row in ratios if row.copies > 1 and row.side() > 0]:
        peak = max(gains, key=lambda row: row.ratio)
        sentences = [f"Merged was faster at {_at(gains)}: {peak.ratio:.2f} times as fast at N = {peak.copies}."]
        sentences.append(_why(gains[0], set_mib, cache_mib))
    else:
        most = max(row.copies for row in ratios)
        fit = "overflow" if most * set_mib > cache_mib else "still fit in"
        sentences = [f"No clear gain showed here. {most} unmerged sets {fit} the {cache_mib:g} MiB cache."]
    if losses := [row for row in ratios if row.copies > 1 and row.side() < 0]:
        sentences.append(f"Merged was slower at {_at(losses)}.")
    control_misses_1 = any(row.copies == 1 and row.side() for row in ratios)
    sentences.append(
        f"N = 1 is a control, with nothing to merge{', yet its interval misses 1' if control_misses_1 else ''}."
    )
    return Slide(
        title="Identical working sets",
        text=" ".join(sentences),
        picture=_chart(ratios, _top(ratios)),
        predict="now the same, but every set has different contents. What will the chart look like?",
    )


def controls_hold(figures: CacheFigures) -> bool:
    """Whether merging made no clear difference wherever there was nothing to merge."""
    controls = [*(row for row in figures.ratios if row.copies == 1), *figures.control_ratios]
    return not any(row.side(CONTROL_MARGIN) for row in controls)


def different_sets(figures: CacheFigures) -> Slide:
    controls = figures.control_ratios
    sentences = ["ksmd scanned just as before but could merge nothing."]
    misses_1 = [row for row in controls if row.side()]
    sentences.append(
        f"Yet the interval misses 1 at {_at(misses_1)}." if misses_1 else "No N shows a clear gain or loss."
    )
    if not controls_hold(figures):
        which = "That" if any(row.side(CONTROL_MARGIN) for row in misses_1) else "The first chart's control, N = 1,"
        sentences.append(f"{which} is too far off for chance: distrust this run, and try a quieter host.")
    elif misses_1:
        sentences.append("Noise can move a control that little.")
    sentences.append(
        "This loop only reads shared memory, which is the mechanism's best case. A web server also computes, waits and"
        " writes; `ksmlab sweep` measures that."
    )
    return Slide(
        title="The control: different contents",
        text=" ".join(sentences),
        picture=_chart(controls, _top([*figures.ratios, *controls])),
        predict="real web VMs take turns in a cache of 3 MiB. From how many on will KSM save them misses?",
    )
