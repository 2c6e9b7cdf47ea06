"""Which levels of `swap` a host can give, and how to get the others. The lab never makes or enables swap itself."""

from collections.abc import Iterator

from lab.errors import LabError
from lab.host import swap
from lab.host.record import Host
from lab.plan.experiment import Experiment
from lab.plan.values import Swap

# The kernel's highest priority for a swap device.
TOP_PRIORITY = 32767


def free_mib(host: Host) -> dict[Swap, int]:
    """The swap that VMs under a limit could use at each level, the one that `auto` prefers first."""
    if host.swappiness == 0:
        return {}
    return {Swap.HOST: swap.free_first_mib(host.swaps), Swap.ZRAM: swap.free_first_mib(host.swaps, in_zram=True)}


def _how_to_swap_to_disk(host: Host, limit_mib: int) -> str:
    zram_priority = max((device.priority for device in host.swaps if device.is_zram), default=None)
    if zram_priority == TOP_PRIORITY:
        return "give zram a lower priority than a swap disk's in its own configuration, and reboot"
    swapon = "swapon" if zram_priority is None else f"swapon -p {max(0, zram_priority + 1)}"
    file = "/ksmlab.swap"
    steps = []
    if host.root_filesystem == "btrfs":
        # The file must not be copied on write. A subvolume of its own lets the root still take snapshots.
        file = "/ksmlab-swap/file"
        steps = ["btrfs subvolume create /ksmlab-swap", f"touch {file}", f"chattr +C {file}"]
    elif host.root_filesystem not in ("ext4", "xfs"):
        return f"give a spare partition to mkswap and `{swapon}`, since {host.root_filesystem} takes no swap file"
    steps += [f"fallocate -l {3 * limit_mib}M {file}", f"chmod 600 {file}", f"mkswap {file}", f"{swapon} {file}"]
    return f"add a swap file: {' && '.join(host.sudo + step for step in steps)}"


def lacks(level: str, limit_mib: int, host: Host) -> Iterator[LabError]:
    """Each reason why this host cannot give that level under that limit."""
    if level == Swap.OFF:
        return
    is_zram = level == Swap.ZRAM
    free = swap.free_first_mib(host.swaps, in_zram=is_zram)
    if free < limit_mib and is_zram:
        yield LabError(
            f"swap: this host has {free} MiB of free zram that fills before any disk, and the VMs need {limit_mib}",
            "use --swap auto, which takes what the host has",
        )
    elif free < limit_mib:
        lack = f"has {free} MiB of free swap" if host.swaps else "has no swap"
        if any(device.is_zram for device in host.swaps):
            lack += " ahead of its zram"
        yield LabError(
            f"swap: this host {lack}, and the sweep needs {limit_mib} MiB on disk",
            f"use --swap auto, which takes what the host has; or {_how_to_swap_to_disk(host, limit_mib)}",
        )
    if host.swappiness == 0:
        yield LabError("swap: with vm.swappiness at 0, a group never swaps", f"{host.sudo}sysctl vm.swappiness=60")
    if level == Swap.ZSWAP and not host.has_zswap:
        yield LabError("swap: this kernel has no zswap", "use --swap host")


def left_out(experiment: Experiment, host: Host) -> list[str]:
    """A warning with its fix, if the plan left `swap` to a host that cannot swap to disk."""
    if not experiment.lacks_swap_disk:
        return []
    limit_mib = max(setting.plan.ram_limit or 0 for setting in experiment.settings)
    steps = []
    if swap.free_first_mib(host.swaps) < limit_mib:
        steps.append(_how_to_swap_to_disk(host, limit_mib))
    if host.swappiness == 0:
        steps.append(f"run `{host.sudo}sysctl vm.swappiness=60`")
    return [f"this host cannot swap to disk, so that is left out\n  fix: {', and '.join(steps)}"]
