"""What a trace and the model of the cache say, in words."""

from lab.analysis.misses import Curve, Prediction
from lab.report.text.phrases import Statement
from lab.results.trace import Source
from lab.words import counted, listed

LABEL = "MODEL of cache misses: not a measurement, and not a speed."
KASLR = {"nokaslr": "no KASLR", "": "KASLR"}


def traced(source: Source) -> str:
    return f"Traced on {source.recorded} in emulated {source.guest.title()} guests, workload {source.workload}."


def _parting(cache: str, curves: dict[str, Curve]) -> str:
    plain = curves["nokaslr"]
    start = (
        f"from about {counted(plain.parts_at, 'VM')}" if plain.parts_at else f"at no count up to {plain.most_vms} VMs"
    )
    return f"{start} in {cache} (with KASLR: {curves[''].parts_at or 'none'})"


def answer(prediction: Prediction, host_cache_mib: float | None = None) -> list[Statement]:
    plain = prediction.footprints["nokaslr"]
    randomised = prediction.footprints[""]
    partings = []
    for mib, curves in prediction.curves.items():
        whose = "this host's" if mib == host_cache_mib else "a"
        partings.append(_parting(f"{whose} cache of {mib:g} MiB", curves))
    return [
        Statement("Touched", f"A request touches {plain.request_kib:,.0f} KiB."),
        Statement(
            "Shared",
            f"KSM shares {plain.shared_kib:,.0f} KiB of that without KASLR, and {randomised.shared_kib:,.0f} with it.",
        ),
        Statement("Misses", f"In the model, KSM off and on part {listed(partings)}."),
    ]
