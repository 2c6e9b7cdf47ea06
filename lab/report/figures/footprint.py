"""The model's cache misses against the number of VMs, as a slide."""

from typing import Any

from lab.analysis.misses import WAYS, Prediction
from lab.report.figures.canvas import SLIDE, Words, count_axis, pen, picture, share_scale
from lab.report.text.footprint import KASLR, LABEL, answer, traced
from lab.results.trace import Source

# As on the lab's other slides, grey is KSM off and blue is KSM on.
_WITH_KASLR: dict[str, Any] = {"linestyle": "--", "linewidth": 1.5, "markersize": 6, "fillstyle": "none"}


def slide(prediction: Prediction, source: Source, kind: str) -> bytes:
    touched, shared, _ = answer(prediction)
    words = Words(
        "Cache misses with KSM and without, in a model",
        subtitle=f"{touched.text} {shared.text}",
        key=f"The VMs take requests in turn through one {WAYS}-way LRU cache. {traced(source)}",
        caveats=[LABEL],
    )
    titles = [f"{mib:g} MiB of cache" for mib in prediction.curves]
    with picture("footprint", words, titles, SLIDE.only(kind), columns=len(titles)) as made:
        for axes, curves in zip(made.panels, prediction.curves.values(), strict=True):
            for kernel_args, curve in curves.items():
                style = {} if kernel_args == "nokaslr" else _WITH_KASLR
                for place, (state, misses) in enumerate([("off", curve.off), ("on", curve.on)]):
                    label = f"KSM {state}, {KASLR[kernel_args]}"
                    axes.plot(list(misses), list(misses.values()), label=label, **pen(place) | style)
            count_axis(axes, list(curve.off))
            axes.set_ylim(bottom=0)
            axes.yaxis.set_major_formatter("{x:,.0f}")
        made.panels[0].set_ylabel("misses a request")
        share_scale(made.panels)
    return made.files[kind]
