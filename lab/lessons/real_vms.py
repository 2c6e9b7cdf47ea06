"""The cache lesson's last slide: it goes from the toy loop to real VMs, with the shipped trace."""

from lab.analysis.misses import predict
from lab.analysis.post_2015 import CACHE_2015_MIB
from lab.lessons.slides import Slide
from lab.report.text.footprint import LABEL, answer
from lab.results.trace import SHIPPED, load

COUNTS = (1, 2, 4, 6, 8, 12)
BAR_WIDTH = 26


def slide() -> Slide:
    prediction = predict(load(SHIPPED), [CACHE_2015_MIB], COUNTS)
    curve = prediction.curves[CACHE_2015_MIB]["nokaslr"]
    most = max(curve.off.values())

    def bar(misses: float) -> str:
        return f"{misses:>6,.0f} {'#' * round(BAR_WIDTH * misses / most):<{BAR_WIDTH}}"

    chart = [LABEL, f"VMs  {'misses a request, KSM off':<{BAR_WIDTH + 7}}  KSM on (no KASLR)"]
    chart += [f"{vms:>3}  {bar(curve.off[vms])}  {bar(curve.on[vms])}".rstrip() for vms in COUNTS]
    sentences = [
        "An emulator logged the memory that real web VMs touch, and a model played it through the 2015 post's cache.",
        *(statement.text for statement in answer(prediction)),
        "`ksmlab footprint show` does the same for your cache.",
    ]
    return Slide(title="Real VMs, in a model of the cache", picture=chart, text=" ".join(sentences))
