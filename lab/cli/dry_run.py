"""What `sweep --dry-run` prints."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from lab.cli.console import print_table
from lab.cli.output import printable
from lab.host.record import current_host
from lab.plan import factors
from lab.plan.costs import blocks_s, ram_needed_mib, timeline_s
from lab.plan.experiment import Experiment
from lab.plan.factors import FACTORS, LISTED
from lab.plan.resolve import Host
from lab.plan.schedule import Block
from lab.plan.values import Accel, Pairing
from lab.results.run import Run
from lab.rig import disks, swaps
from lab.rig.preparation import refusals
from lab.sweep.history import History
from lab.sweep.runner import kind_of
from lab.words import counted, duration

MOST_BLOCKS_SHOWN = 12
_REDONE = ("the load", "the merge", "the fleet", "the image")


def _print_blocks(experiment: Experiment, blocks: Sequence[Block]) -> None:
    def row(block: Block) -> list[str]:
        setting = block.setting
        *others, last = block.labels
        states = ", ".join(block.labels)
        if experiment.pairing is Pairing.TWINS:
            states = f"{', '.join(others)} against {last}"
        columns = [block.number, block.repeat, block.fleet, setting.smt or "as found", block.vms, setting.concurrency]
        if experiment.plan.vary:
            columns.append(experiment.settings.index(setting) + 1)
        return [*map(str, columns), states]

    header = ["block", "repeat", "fleet", "smt", "VMs", "concurrency", *(["setting"] if experiment.plan.vary else [])]
    print_table([*header, "states in order"], map(row, blocks[:MOST_BLOCKS_SHOWN]), left=(3, len(header)))
    if len(blocks) > MOST_BLOCKS_SHOWN:
        print(f"... and {counted(len(blocks) - MOST_BLOCKS_SHOWN, 'more block')}")
    if experiment.seed_was_drawn:
        print("The orders are an example: a run draws its own seed unless --seed gives one.")


def _print_grid(experiment: Experiment) -> None:
    settings = experiment.settings
    print(f"\nThe grid has {len(settings)} settings:")
    for key in settings[0].levels:
        factor = FACTORS[key]
        levels = dict.fromkeys(setting.levels[key] for setting in settings)
        spelt = " | ".join(map(factor.spell_level, levels))
        print(printable(f"  {key}: {spelt} (a change redoes {_REDONE[factor.scope - 1]})"))
    if set(settings[0].levels) - set(LISTED):
        for number, setting in enumerate(settings, 1):
            print(printable(f"  setting {number}: {factors.spell(setting.levels)}"))


def show(experiment: Experiment, host: Host, stored: Run | None, out: Path) -> None:
    """Print the schedule, its costs and this host's refusals. Of a `stored` run, print only what is left."""
    kind = kind_of(experiment)
    history = History(stored or ())
    blocks = kind.blocks_left(experiment, history)
    timelines = kind.timelines_left(experiment, stored)
    plan = experiment.plan
    settings = experiment.settings

    def alternatives(values: list[object]) -> str:
        return " or ".join(map(str, dict.fromkeys(values)))

    if plan.description:
        print(printable(plan.description.strip()), end="\n\n")
    if stored:
        finished = len({row.block for row in stored if row.valid} - {block.number for block in blocks})
        left = "Left:" if blocks or timelines else "Nothing is left."
        print(f"{finished} of {finished + len(blocks)} blocks are finished. {left}")
    for title, count in Counter(timeline.TITLE for timeline in timelines).items():
        print(f"After the blocks, on {counted(count, 'fresh fleet')}: {title}.\n")
    if not blocks:
        return
    _print_blocks(experiment, blocks)
    if len(settings) > 1:
        _print_grid(experiment)
    length = f"{plan.seconds} s" if plan.seconds else f"{plan.requests} requests"
    count = sum(len(block.labels) for block in blocks)
    tools = alternatives([setting.plan.tool for setting in settings])
    print(f"\n{counted(count, 'measurement')} of {length} with {tools}, in {counted(len(blocks), 'block')}")
    systems: list[object] = []
    for setting in settings:
        # A resumed run reads its one workload from a copy, whose file does not have the workload's name.
        workload = stored.info.plan["workload"] if stored and "workload" not in plan.vary else setting.workload.name
        disk = setting.serving.disk
        systems.append(disk.path if disk else f"{setting.plan.guest}, workload {workload}")
    sizes = alternatives([setting.memory_mib for setting in settings])
    cores = alternatives([setting.plan.cores for setting in settings])
    print(printable(f"VMs: {alternatives(systems)}, {sizes} MiB each, on {cores} core{'' if cores == '1' else 's'}"))
    print(
        f"Huge pages: {alternatives([FACTORS['huge_pages'].spell_level(setting.huge_pages) for setting in settings])}"
    )
    if plan.ram_limit:
        limits = alternatives([setting.plan.ram_limit for setting in settings])
        most = counted(max(plan.vms), "VM")
        print(f"RAM limit: {limits} MiB. Each fleet grows until it no longer fits, or to {most}.")
        print("So the counts and the time are a guess.")
    print(f"Pairing: {experiment.pairing}, because {experiment.pairing_reason}")
    for accel, how in ((Accel.KVM, "With KVM"), (Accel.TCG, "Emulated")):
        if plan.accel in ("auto", accel):
            ram_mib = ram_needed_mib(settings, experiment.pools, accel)
            after_s = sum(timeline_s(timeline.setting, timeline.vms, accel) for timeline in timelines)
            time = duration(sum(blocks_s(blocks, experiment.pools, accel)) + after_s)
            print(f"{how}: RAM needed {ram_mib} MiB; estimated time {time}")
            if ram_mib > host.available_mib:
                print(f"  warning: that is more RAM than the {host.available_mib} MiB that this host has available")
    for line in swaps.left_out(experiment, current_host()):
        print(f"Note: {line}")
    disks.check(experiment)
    for refusal in refusals(experiment, out):
        print(printable(f"This host would refuse it: {refusal.with_fix}"))
