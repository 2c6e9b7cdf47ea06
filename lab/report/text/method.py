"""How a run was made, as the paragraph that a paper needs. It says only what the run records."""

import tomllib
from contextlib import suppress
from pathlib import Path

from lab.analysis.advice import Advice
from lab.analysis.findings import Finding
from lab.analysis.intervals import DESCRIPTIVE, MIN_REPEATS
from lab.analysis.post_2015 import cache_conditions
from lab.analysis.setting import boots_own_disk
from lab.plan.factors import FACTORS, Level
from lab.report.study import Study
from lab.report.text import advice, conditions, provenance
from lab.report.text.phrases import state_name, vms
from lab.results.settings import Setting
from lab.words import counted, listed


def _host(study: Study) -> str | None:
    host = study.run.info.host
    known = [
        host.get("cpu"),
        host.get("cores") and counted(host["cores"], "core"),
        host.get("memory_mib") and f"{host['memory_mib']} MiB of RAM",
        host.get("kernel") and f"Linux {host['kernel']}",
    ]
    kind = "a virtual machine" if host.get("virtual_machine") else "one host"
    if study.in_private_kernel:
        kind = "User-Mode Linux, whose swap disk is unrealistically fast"
    return f"on {kind} ({', '.join(map(str, filter(None, known)))})" if any(known) else None


def _server(study: Study, name: str) -> str:
    """What the run's own copy of the workload says of itself."""
    for copy in (study.run.folder / "workloads" / f"{Path(name).name}.toml", study.run.folder / "workload.toml"):
        with suppress(OSError, ValueError, KeyError, RecursionError):
            return f" ({str(tomllib.loads(copy.read_text(encoding='utf-8'))['description'])[:200]})"
    return ""


def _guests(study: Study, setting: Setting) -> str:
    info = study.run.info
    image = (info.fleet_of(setting) or info).image
    ram = info.guest_mib(setting)
    vcpus, digest, workload = setting.levels(["vcpus", "disk", "workload"]).values()
    size = listed([part for part in (ram and f"{ram} MiB of RAM", vcpus and counted(int(vcpus), "vCPU")) if part])
    if boots_own_disk(info, setting):
        booted = "a copy of our own disk image" + (f" (SHA-256 {digest}...)" if digest else "")
    elif {"guest", "release", "kernel"} <= image.keys():
        kaslr = {True: " with KASLR", False: " without KASLR", None: ""}[cache_conditions(info, setting).kaslr]
        booted = (
            f"{image['guest'].capitalize()} {image['release']} (Linux {image['kernel']}{kaslr}), served the workload"
            f" '{workload}'{_server(study, str(workload))}"
        )
    else:
        booted = "the same image"
    parts = [f"booted {booted}", f"had {size}"] if size else [f"booted {booted}"]
    kinds = {"unique_mib": "of its own", "common_mib": "in common with the others"}
    parts += [f"held {setting[key]} MiB of data {kind}" for key, kind in kinds.items() if setting[key]]
    huge: dict[Level, str] = {
        True: " The guests' RAM could use transparent huge pages.",
        False: " The guests had no huge pages.",
    }
    return f"Each guest {listed(parts)}." + huge.get(setting["huge_pages"], "")


def _hypervisor(study: Study) -> str:
    version = study.run.info.versions.get("qemu")
    qemu = f"QEMU {version}" if version else "QEMU"
    if study.emulated:
        return f"{qemu} emulated the guests, so the speeds do not describe KVM."
    return f"The guests ran under {qemu} with {'nested KVM' if study.nested else 'KVM'}."


def _cores(study: Study, finding: Finding) -> str | None:
    chance = study.cache_conditions(finding)
    if chance.guest_cpus is None:
        return None
    cache = f" under a last-level cache of {chance.cache_mib:g} MiB" if chance.cache_mib else ""
    return f"The guests shared {counted(chance.guest_cpus, 'logical CPU')}{cache}."


def _load(study: Study, setting: Setting) -> str | None:
    plan, tool, clients = study.run.info.plan, setting["tool"], setting["concurrency"]
    amount = f"{plan['seconds']} s" if plan.get("seconds") else plan.get("requests") and f"{plan['requests']} requests"
    if not (tool and clients and amount):
        return None
    return (
        f"After a warm-up, {tool} sent requests through HAProxy, {clients} at a time and"
        f" {'with' if setting['keep_alive'] else 'without'} keep-alive, for a nominal {amount} in each state of KSM."
    )


def _states(study: Study, best: Advice | None) -> list[str | None]:
    states = study.analysis.states
    varied = any(FACTORS[key].needs_scanning for key in study.analysis.grid if key in FACTORS)
    named = [f"{state_name(label)} ({state.treatment.meaning})" for label, state in states.items()]
    pace = advice.pace(best) if best and not varied else None
    scanning = f"Before scanning, pages were merged at full speed; ksmd then ran at {pace or 'the speed under test'}."
    return [
        f"We compared {listed(named)}." if states else None,
        scanning if best and not study.run.info.imported else None,
    ]


def _design(study: Study) -> list[str | None]:
    varied = [
        f"{factor.title} ({', '.join(map(factor.spell_level, levels))})"
        for key, levels in study.analysis.grid.items()
        if (factor := FACTORS.get(key))
    ]
    return [f"We varied {listed(varied)}." if varied else None, conditions.PAIRINGS.get(study.pairing)]


def _statistics(study: Study) -> list[str | None]:
    repeats, invalid = study.repeats, len(study.rows) - len(study.valid)
    fresh = "" if study.run.info.imported else ", each on freshly booted guests"
    return [
        f"The results come from {counted(repeats, 'repeat')}{fresh}.",
        f"{invalid} of the {len(study.rows)} measurements were not valid and are left out." if invalid else None,
        "Speeds and their ratios are geometric means, and ratios are paired within a repeat. Intervals are Student's t"
        f" intervals over the repeats, at {DESCRIPTIVE} unless stated, and of logarithms for speeds and ratios."
        if repeats >= MIN_REPEATS
        else "That is too few for confidence intervals.",
        "RAM is the proportional set size of all QEMU processes, the balancer's too, after the load, plus KSM's"
        " bookkeeping where the kernel reports it."
        if not study.run.info.imported
        else None,
    ]


def method(study: Study, best: Advice | None, design: str) -> str:
    """`design` is what is particular to this kind of experiment."""
    info, headline = study.run.info, study.analysis.headline
    counts = sorted({row.vms for row in study.valid})
    fleets = f" with {vms(counts)}" if counts else ""
    if info.imported:
        opening: list[str | None] = [
            f"Measurements{fleets} were imported into {provenance.lab(study)}, which did not take or verify them.",
            "The guests were emulated, so the speeds do not describe KVM." if study.emulated else None,
        ]
    else:
        opening = [
            " ".join(filter(None, [f"We measured Kernel Samepage Merging (KSM){fleets}", _host(study)]))
            + f", using {provenance.lab(study)}.",
            _hypervisor(study),
        ]
        if headline:
            name = study.name_of(headline.setting)
            opening += [name and f"The main setting has {name}.", _guests(study, headline.setting)]
            opening += [_cores(study, headline), _load(study, headline.setting)]
    return " ".join(filter(None, [*opening, *_states(study, best), *_design(study), design, *_statistics(study)]))
