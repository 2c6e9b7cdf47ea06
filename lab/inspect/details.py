"""A whole survey as lines of text: what `inspect` prints, and what --full adds to an estimate's five lines."""

from __future__ import annotations

from collections.abc import Iterator

from lab.inspect.settings import SWITCHES, how_to_apply
from lab.inspect.survey import Survey
from lab.policy import RISK, Enable
from lab.words import counted, duration

_SIZES = "{pid:8}{resident_mib:14,.1f}{pss_mib:12,.1f}{saved_mib:12,.1f}"
_SAVING = "{saving_mib:12,.1f}{zero_mib:13,.1f}"


def _estimate(survey: Survey) -> Iterator[str]:
    estimate = survey["estimate"]
    yield (
        f"Estimate: Once all is merged, KSM saves {estimate['saving_mib']:,.1f} of the {estimate['resident_mib']:,.1f}"
        f" MiB that it can take. Less zeros, and {estimate['bookkeeping_mib']:,.1f} for its own records, that is"
        f" {survey['advice']['net_saving_mib']:,.1f}."
    )
    if estimate["sampled_percent"] < 100:
        yield (
            f"Sample: That is from {estimate['sampled_percent']:g}% of the contents, give or take"
            f" {estimate['error_mib']:,.1f} MiB (95% interval)."
        )
    yield (
        f"Zeros: {estimate['zero_mib']:,.1f} MiB of the saving, which last until the guests use that memory. Those that"
        " KSM has freed from huge pages show in no figure of the saving, and are in what to keep free."
    )
    if estimate["compressed_mib"]:
        yield (
            "Instead: Free page reporting might return the zeros."
            f" The {estimate['data_mib']:,.0f} MiB of data compress to about {estimate['compressed_mib']:,.0f}, by"
            f" zlib on {counted(estimate['compressed_sample_pages'], 'page')}. zswap would do about as well with zstd,"
            " and worse with lzo or lz4; it takes only pages that are seldom used. Neither shares pages between VMs."
        )
    for entry in estimate["left_out"]:
        yield f"Left out: {entry['name']} (pid {entry['pid']}): {entry['reason']}."


def _advice(survey: Survey) -> Iterator[str]:
    advice = survey["advice"]
    for reason in advice["reasons"][1:]:
        yield f"Also: {reason}"
    for outsider in advice["outsiders"]:
        yield f"KSM would merge {outsider['name']} (pid {outsider['pid']}) too."
        yield f"  fix: {outsider['fix']}"
    if advice["enable"] == Enable.NO:
        return
    yield f"Speed: {advice['speed']}"
    if not advice["settings"]:
        switch = SWITCHES[advice["ruled_by"]]
        yield f"Settings: {switch.ruler} {switch.start}"
        return
    text = f"Settings: These scan the VMs' RAM in {duration(advice['pass_seconds'])} or more; merging takes two passes."
    yield text if advice["enable"] == Enable.YES else f"{text} They do not turn KSM on."
    for line in how_to_apply(advice, survey["managers"]):
        yield f"  {line}"


def _state(survey: Survey) -> Iterator[str]:
    cpu_percent = survey["ksmd_cpu_percent"]
    yield f"KSM is {survey['state']}" + ("." if cpu_percent is None else f"; ksmd's CPU: {cpu_percent}% of one")
    yield f"Managed by: {'; '.join(survey['managers']) or 'nothing that the lab knows of'}"
    for title, values in (("Settings:", survey["settings"]), ("Counters:", survey["counters"])):
        yield title
        for name, value in values.items():
            yield f"  {name:<27}{'not available' if value is None else value}"


def _table(survey: Survey) -> Iterator[str]:
    """The name comes last, so that none, however long or wide, can shift a column."""
    heading = "     pid  resident MiB     Pss MiB   saved MiB"
    rows = {process["pid"]: _SIZES.format_map(process) for process in survey["processes"]}
    if "estimate" in survey:
        heading += "  could save  of it zeros"
        for part in survey["estimate"]["processes"]:
            rows[part["pid"]] += _SAVING.format_map(part)
    yield f"{heading}  kind   name"
    for process in survey["processes"]:
        yield f"{rows[process['pid']].ljust(len(heading))}  {'VM   ' if process['vm'] else 'other'}  {process['name']}"


def _processes(survey: Survey) -> Iterator[str]:
    if survey["processes"]:
        yield from _table(survey)
    for process in survey["processes"]:
        for obstacle in process["unmergeable"]:
            what = f"{obstacle['size_mib']:,.1f} MiB of {process['name']} (pid {process['pid']})"
            yield f"KSM cannot take {what}: {obstacle['cause']}."
            yield f"  fix: {obstacle['fix']}"
    if not survey["all_processes_visible"]:
        yield "Other users' VMs are not shown: that needs root."
    elif survey["ksmd_cpu_percent"] is None:
        # Only a namespace of processes hides ksmd.
        yield "These are the processes of this shell or container. Any VM outside it is not shown."
    elif not survey["processes"]:
        yield "No VM is running, and no process has mergeable memory."
    yield (
        f"Unmerging would need up to {survey['unmerge_needs_mib']:,.0f} MiB; {survey['available_mib']:,} of the host's"
        f" {survey['memory_mib']:,} MiB are available."
    )


def details(survey: Survey) -> list[str]:
    """The lines hold names as they are, so whoever prints them must make them safe for a terminal."""
    lines = [*_state(survey), "", *_processes(survey)]
    if "estimate" in survey:
        lines = ["", *_estimate(survey), *_advice(survey), "", *lines]
    if survey["risk"]:
        lines.append(f"Risk: {RISK}")
    return lines
