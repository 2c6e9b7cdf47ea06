"""The record of how the host was found, and the one way back to it."""

import contextlib
import errno
import json
import os
import signal
from dataclasses import asdict, dataclass, field
from pathlib import Path

from lab import process
from lab.errors import LabError
from lab.host import memory, procfs, swap, sysfs
from lab.host.ksm import STOP, UNMERGE, Ksm
from lab.host.procfs import Identity
from lab.host.smt import Smt
from lab.paths import JOURNAL


@dataclass
class Journal:
    boot_id: str
    ksm: dict[str, str]
    ksmd_cpus: list[int] | None = None
    smt_control: str | None = None
    online_cpus: list[int] | None = None
    # The lab's own processes. A sandbox's PID 1 stands for everything in it.
    owned: list[Identity] = field(default_factory=list)
    zswap: str | None = None
    # The folder of the cgroup that limits the VMs' RAM.
    group: str | None = None

    def save(self, path: Path = JOURNAL) -> None:
        draft = path.with_suffix(".new")
        # It need not reach a disk: a journal is void after a boot.
        draft.write_text(json.dumps(asdict(self)))
        draft.replace(path)


def load(path: Path = JOURNAL) -> Journal | None:
    """The journal that is in force. One from another boot is void, since a boot resets every setting."""
    text = sysfs.optional(path)
    if text is None:
        return None
    try:
        values = json.loads(text)
        journal = Journal(**values | {"owned": [Identity(**owned) for owned in values["owned"]]})
    except (ValueError, TypeError, KeyError):
        raise LabError(
            f"the journal {path} is damaged, so the host's earlier settings are unknown",
            f"check /sys/kernel/mm/ksm and smt/control by hand, then as root: rm {path}",
        ) from None
    return journal if journal.boot_id == procfs.boot_id() else None


def _end(owned: list[Identity]) -> None:
    for identity in owned:
        if identity.alive():
            with contextlib.suppress(ProcessLookupError):
                os.kill(identity.pid, signal.SIGKILL)
    process.wait_for("the lab's VMs to end", lambda: not any(identity.alive() for identity in owned), timeout_s=120)


def remove_group(group: Path) -> None:
    def is_gone() -> bool:
        try:
            group.rmdir()
        except OSError as error:
            # It stays busy until its last member has given back its RAM.
            return error.errno == errno.ENOENT
        return True

    process.wait_for(f"the cgroup {group} to go", is_gone, timeout_s=60)


def _restore_limit(journal: Journal, sys: Path) -> None:
    if journal.zswap is not None:
        sysfs.write(sys / swap.ZSWAP, journal.zswap)
    if journal.group is not None:
        remove_group(Path(journal.group))


def _restore_ksm(journal: Journal, ksm: Ksm) -> None:
    ksm.run(STOP)
    # Unmerging clears the counters that the VMs left behind, but it would also hit a newcomer's memory.
    if not memory.mergeable(procfs.pids()):
        # A failed unmerge must not keep the settings from going back.
        with contextlib.suppress(LabError):
            ksm.run(UNMERGE)
    try:
        ksm.apply(journal.ksm)
    except LabError as error:
        ksm.apply({name: value for name, value in journal.ksm.items() if name != "max_page_sharing"})
        raise LabError(
            f"every setting is back but max_page_sharing, which cannot change while pages are merged: {error}",
            "when no other process has mergeable memory, run as root: ksmlab restore",
        ) from None


def _restore_cpus(journal: Journal, smt: Smt) -> None:
    if journal.smt_control is not None and journal.online_cpus is not None:
        smt.switch(journal.smt_control)
        smt.set_online(journal.online_cpus)
    if journal.ksmd_cpus is not None and (ksmd := procfs.find_ksmd()):
        os.sched_setaffinity(ksmd, journal.ksmd_cpus)


def restore(path: Path = JOURNAL, sys: Path = sysfs.SYS) -> bool:
    """Put back what the journal records; say whether there was one. The caller holds the lock."""
    journal = load(path)
    if journal is not None:
        # Last in, first out, and each step runs even if the one before it fails.
        with contextlib.ExitStack() as steps:
            steps.callback(_restore_cpus, journal, Smt(sys))
            steps.callback(_restore_ksm, journal, Ksm(sys))
            steps.callback(_restore_limit, journal, sys)
            steps.callback(_end, journal.owned)
    path.unlink(missing_ok=True)
    return journal is not None
