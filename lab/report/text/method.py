"""How a run was made, as the paragraph that a paper needs. It says only what the run records."""

from lab.analysis.advice import Advice
from lab.analysis.findings import Finding
from lab.analysis.intervals import DESCRIPTIVE, MIN_REPEATS
from lab.analysis.post_2015 import cache_conditions
from lab.analysis.setting import boots_own_disk
from lab.plan.factors import FACTORS
from lab.report.study import Study
from lab.report.text import advice, conditions, provenance
from lab.report.text.phrases import joined, state_name, vms
from lab.results.settings import Setting
from lab.words import counted, listed


def _host(study: Study) -> str | None:
    host = study.run.info.host
    details = joined(
        str(host.get("cpu") or ""),
        counted(host["cores"], "core") if host.get("cores") else None,
        f"{host['memory_mib']} MiB of RAM" if host.get("memory_mib") else None,
        f"Linux {host['kernel']}" if host.get("kernel") else None,
        by=", ",
    )
    kind = "a virtual machine" if host.get("virtual_machine") else "one host"
    if study.in_private_kernel:
        kind = "User-Mode Linux, whose swap disk is unrealistically fast"
    return f"on {kind} ({details})" if details else None


def _server(study: Study, name: str) -> str:
    """The description in the run's own copy of the workload, in brackets, or nothing if it has none."""
    workload = study.run.workload(name)
    return f" ({workload.description[:200]})" if workload and workload.description else ""


def _guest_system(study: Study, setting: Setting) -> str:
    """Say what the VMs booted."""
    info = study.run.info
    if boots_own_disk(info, setting):
        digest = f" (SHA-256 {setting['disk']}...)" if setting["disk"] else ""
        return f"a copy of our own disk image{digest}"
    image = (info.fleet_of(setting) or info).image
    if not {"guest", "release", "kernel"} <= image.keys():
        return "the same image"
    kaslr = {True: " with KASLR", False: " without KASLR", None: ""}[cache_conditions(info, setting).kaslr]
    workload = str(setting["workload"])
    return (
        f"{image['guest'].capitalize()} {image['release']} (Linux {image['kernel']}{kaslr}), served the workload"
        f" '{workload}'{_server(study, workload)}"
    )


def _vms(study: Study, setting: Setting) -> str:
    sizes = []
    if ram := study.run.info.guest_mib(setting):
        sizes.append(f"{ram} MiB of RAM")
    if vcpus := setting["vcpus"]:
        sizes.append(counted(int(vcpus), "vCPU"))
    parts = [f"booted {_guest_system(study, setting)}"]
    if sizes:
        parts.append(f"had {listed(sizes)}")
    kinds = {"unique_mib": "of its own", "common_mib": "in common with the others"}
    parts += [f"held {setting[key]} MiB of data {kind}" for key, kind in kinds.items() if setting[key]]
    text = f"Each VM {listed(parts)}."
    if setting["huge_pages"] is True:
        return f"{text} The VMs' RAM could use transparent huge pages."
    if setting["huge_pages"] is False:
        return f"{text} The VMs had no huge pages."
    return text


def _hypervisor(study: Study) -> str:
    version = study.run.info.versions.get("qemu")
    qemu = f"QEMU {version}" if version else "QEMU"
    if study.emulated:
        return f"{qemu} emulated the VMs, so the speeds do not describe KVM."
    return f"The VMs ran under {qemu} with {'nested KVM' if study.nested else 'KVM'}."


def _cores(study: Study, finding: Finding) -> str | None:
    hardware = study.cache_conditions(finding)
    if hardware.guest_cpus is None:
        return None
    cache = f" under a last-level cache of {hardware.cache_mib:g} MiB" if hardware.cache_mib else ""
    return f"The VMs shared {counted(hardware.guest_cpus, 'logical CPU')}{cache}."


def _load(study: Study, setting: Setting) -> str | None:
    plan = study.run.info.plan
    tool = setting["tool"]
    clients = setting["concurrency"]
    if plan.get("seconds"):
        amount = f"{plan['seconds']} s"
    elif plan.get("requests"):
        amount = f"{plan['requests']} requests"
    else:
        return None
    if not (tool and clients):
        return None
    return (
        f"After a warm-up, {tool} sent requests through HAProxy, {clients} at a time and"
        f" {'with' if setting['keep_alive'] else 'without'} keep-alive, for a nominal {amount} in each state of KSM."
    )


def _states(study: Study, advised: Advice | None) -> list[str | None]:
    sentences: list[str | None] = []
    named = [f"{state_name(label)} ({state.treatment.meaning})" for label, state in study.analysis.states.items()]
    if named:
        sentences.append(f"We compared {listed(named)}.")
    if advised and not study.run.info.imported:
        is_varied = any(FACTORS[key].needs_scanning for key in study.analysis.grid if key in FACTORS)
        pace = None if is_varied else advice.pace(advised)
        sentences.append(
            f"Before scanning, pages were merged at full speed; ksmd then ran at {pace or 'the speed under test'}."
        )
    return sentences


def _design(study: Study) -> list[str | None]:
    varied = [
        f"{factor.title} ({', '.join(map(factor.spell_level, levels))})"
        for key, levels in study.analysis.grid.items()
        if (factor := FACTORS.get(key))
    ]
    return [f"We varied {listed(varied)}." if varied else None, conditions.PAIRINGS.get(study.pairing)]


def _statistics(study: Study) -> list[str]:
    is_imported = study.run.info.imported
    fresh = "" if is_imported else ", each on freshly booted VMs"
    sentences = [f"The results come from {counted(study.repeats, 'repeat')}{fresh}."]
    if invalid := len(study.rows) - len(study.valid):
        sentences.append(f"{invalid} of the {len(study.rows)} measurements were not valid and are left out.")
    if study.repeats >= MIN_REPEATS:
        sentences.append(
            "Speeds and their ratios are geometric means, and ratios are paired within a repeat. Intervals are"
            f" Student's t intervals over the repeats, at {DESCRIPTIVE} unless stated, and of logarithms for speeds"
            " and ratios."
        )
    else:
        sentences.append("That is too few for confidence intervals.")
    if not is_imported:
        sentences.append(
            "RAM is the proportional set size of all QEMU processes, the balancer's too, after the load, plus KSM's"
            " bookkeeping where the kernel reports it."
        )
    return sentences


def method(study: Study, advised: Advice | None, design: str) -> str:
    """Write the paragraph. `design` has the sentences that are particular to this kind of experiment."""
    info = study.run.info
    headline = study.analysis.headline
    counts = sorted({row.vms for row in study.valid})
    fleets = f" with {vms(counts)}" if counts else ""
    if info.imported:
        opening: list[str | None] = [
            f"Measurements{fleets} were imported into {provenance.lab(study)}, which did not take or verify them.",
            "The VMs were emulated, so the speeds do not describe KVM." if study.emulated else None,
        ]
    else:
        opening = [
            joined(f"We measured Kernel Samepage Merging (KSM){fleets}", _host(study))
            + f", using {provenance.lab(study)}.",
            _hypervisor(study),
        ]
        if headline:
            if name := study.name_of(headline.setting):
                opening.append(f"The main setting has {name}.")
            opening += [_vms(study, headline.setting), _cores(study, headline), _load(study, headline.setting)]
    return joined(*opening, *_states(study, advised), *_design(study), design, *_statistics(study))
