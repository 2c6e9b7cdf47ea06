"""ksmlab footprint"""

import re
import shlex
import sys
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from pydantic import BeforeValidator, Field, TypeAdapter

from lab import paths
from lab.cli import options
from lab.cli.options import text
from lab.cli.output import as_root, own_command, print_json, say
from lab.control import checks
from lab.errors import BadInput, LabError
from lab.plan.values import MAX_GUESTS, Accel, counts, spell_counts, words
from lab.results import files

if TYPE_CHECKING:
    from lab.analysis.misses import Curve, Prediction
    from lab.results.trace import Source

app = typer.Typer(help="Trace what requests touch, and model the cache misses that KSM saves.", no_args_is_help=True)
MOST_CACHES = 4
MOST_COUNTS = 32


def _mib(size: str) -> float:
    """Unlike a VM's RAM, a cache is often given in KiB."""
    match = re.fullmatch(r"([0-9.]+)(?:([kmg])(?:i?b)?)?", size.lower())
    if not match:
        raise ValueError(size)
    return float(match[1]) * {"k": 1 / 1024, "g": 1024}.get(match[2], 1)


_Size = Annotated[float, Field(ge=0.25, le=1024), BeforeValidator(_mib)]
_Caches = Annotated[list[_Size], Field(max_length=MOST_CACHES)]
_Counts = Annotated[tuple[int, ...], counts(MAX_GUESTS, MOST_COUNTS)]
_CACHE_LIMITS = f"up to {MOST_CACHES} sizes from 256K to 1G, such as 3M,32M"
_COUNT_LIMITS = f"up to {MOST_COUNTS} counts from 1 to {MAX_GUESTS}, such as 1-12"


@app.command()
@options.plan_flags("guest", "workload")
def trace(out: Annotated[Path, text("DIR", "The folder for the trace.")], **flags: Any) -> None:
    """Record which memory each request touches in emulated VMs, with KASLR and without. Needs root and gcc."""
    checks.root()
    from lab.footprint import plugin, tracer
    from lab.host.record import current_host
    from lab.plan.workload import read_workload
    from lab.results.trace import INFO, save
    from lab.rig.preparation import open_lab, require_tools

    if flags["workload"] and read_workload(flags["workload"]).spec.disk:
        raise BadInput("this workload boots a disk, and only the lab's own guest can be traced", "take out `disk`")
    experiment = options.experiment_from(None, flags | tracer.PLAN, varies=tracer.VARY)
    with files.held(out):
        if (out / INFO).exists():
            raise BadInput(f"{out} holds a trace already", "choose another --out, or remove it")
        require_tools(current_host())
        library = plugin.build()
        with open_lab(experiment, out=out) as lab:
            recorded = tracer.record(lab, library)
        save(recorded, out)
    say(f"Traced. See it with: {shlex.join([own_command(), 'footprint', 'show', str(out)])}")


def _values(flag: str, given: str | None, kind: Any, limits: str) -> Any:
    """The items of a flag's list, which is empty if the flag was left out."""
    if given is None:
        return []
    try:
        # A space may stand before a unit.
        return TypeAdapter(kind).validate_python(words(re.sub(r" +(?=[a-zA-Z])", "", given)))
    except ValueError:
        raise BadInput(f"{flag}: cannot use '{given[:60]}'", f"give {limits}") from None


def _host_cache_mib() -> float | None:
    """The last-level cache of the cores that a sweep would give its guests."""
    if sys.platform != "linux":
        return None
    from lab.host.record import current_host
    from lab.host.topology import place

    try:
        host = current_host()
        caches_kib: dict[str, int] = host.facts_for(place(host.cores, 1).guests)["caches_kib"]
    except (OSError, LabError):
        # A host that could run no sweep, such as a container without /sys, can still show a trace.
        return None
    return caches_kib[max(caches_kib)] / 1024 if caches_kib else None


def _testing_sweep(source: "Source", curve: "Curve") -> str | None:
    """The command that measures on both sides of where the lines part, if this host has KVM."""
    from lab.fleet import accelerator
    from lab.host.record import current_host

    if accelerator.known("auto", current_host()) != Accel.KVM:
        return None
    middle = curve.parts_at or curve.most_vms
    vms = spell_counts({1, (middle + 1) // 2, middle, min(middle * 3 // 2, MAX_GUESTS)})
    # A trace keeps only the name of a user's workload, since its path may name the user.
    is_shipped = (paths.IMAGES / "workloads" / f"{source.workload}.toml").exists()
    workload = source.workload if is_shipped else f"{source.workload}.toml"
    return (
        f"{as_root()}{shlex.quote(own_command())} sweep --guest {source.guest} --workload {workload} --vms {vms}"
        " --ksm off,on --no-huge-pages --set kernel_args=nokaslr"
    )


def _as_json(prediction: "Prediction") -> dict[str, object]:
    rows = []
    partings = []
    for mib, curves in prediction.curves.items():
        for kernel_args, curve in curves.items():
            case = {"kernel_args": kernel_args, "cache_mib": mib}
            partings.append({**case, "vms": curve.parts_at})
            rows += [{**case, "vms": vms, "misses_off": curve.off[vms], "misses_on": curve.on[vms]} for vms in curve.on]
    footprints = [{"kernel_args": args, **asdict(touched)} for args, touched in prediction.footprints.items()]
    return {"footprints": footprints, "curves": rows, "partings": partings}


def _draw(prediction: "Prediction") -> None:
    from lab.cli.chart import side_by_side
    from lab.cli.console import out
    from lab.report.text.footprint import KASLR

    out.print("Misses a request:")
    for mib, curves in prediction.curves.items():
        panels = {
            f"{mib:g} MiB, {KASLR[args]}": {"KSM off": curve.off, "KSM on": curve.on} for args, curve in curves.items()
        }
        out.print(side_by_side(panels, list(curves[""].on), out), "\n")


@app.command()
def show(
    folder: Annotated[Path | None, typer.Argument(metavar="[DIR]", help="A trace. Default: the shipped one.")] = None,
    cache: Annotated[str | None, text("SIZES", f"Caches: {_CACHE_LIMITS}. Default: 3M and this host's.")] = None,
    vms: Annotated[str | None, text("COUNTS", f"VMs: {_COUNT_LIMITS}. Default: until the cache overflows.")] = None,
    out: Annotated[Path | None, text("FILE", "Also draw a slide: a .png, .svg or .pdf.")] = None,
    as_json: options.Json = False,
) -> None:
    """Model a trace's cache misses against the number of VMs, with KSM and without. Needs neither root nor Linux."""
    from lab.analysis.misses import predict
    from lab.analysis.post_2015 import CACHE_2015_MIB
    from lab.cli.console import print_statements
    from lab.report.text.footprint import LABEL, answer, traced
    from lab.results.trace import SHIPPED, load

    kind = options.picture_kind(out) if out else ""
    host_mib = _host_cache_mib()
    caches_mib = _values("--cache", cache, _Caches, _CACHE_LIMITS) or [CACHE_2015_MIB, host_mib or CACHE_2015_MIB]
    shown_vms = _values("--vms", vms, _Counts, _COUNT_LIMITS)
    recorded = load(folder or SHIPPED)
    prediction = predict(recorded, caches_mib, shown_vms)
    sweep = None
    if host_mib and host_mib in prediction.curves:
        sweep = _testing_sweep(recorded.source, prediction.curves[host_mib]["nokaslr"])
    if as_json:
        print_json({"model": LABEL, "source": recorded.source.model_dump(), **_as_json(prediction), "sweep": sweep})
    else:
        print(f"{LABEL}\n{traced(recorded.source)}\n")
        _draw(prediction)
        print_statements(answer(prediction, host_mib))
        if sweep:
            print(f"\nTo test that on this host:\n  {sweep}")
    if not (host_mib or cache):
        say("This host does not tell the size of its cache. Give it with --cache.")
    if out:
        from lab.report.figures.footprint import slide

        options.write_picture(out, slide(prediction, recorded.source, kind))
