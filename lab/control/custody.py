"""Custody of the host-wide settings: the lock, the journal and the guardian.

A Custody's own methods save the journal before their first change. Its `ksm` does not, so write through that only
after one of them.
"""

import logging
import os
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import TextIO

from lab import interrupts, paths, process
from lab.control import checks, journal
from lab.control.journal import Journal
from lab.control.locks import try_lock
from lab.errors import LabError
from lab.host import memory, procfs, swap, sysfs
from lab.host.ksm import SCAN, STOP, UNMERGE, Ksm
from lab.host.procfs import Identity
from lab.host.record import Host, read_host
from lab.host.smt import Smt

log = logging.getLogger(__name__)
LOCK = paths.STATE / "lock"


@contextmanager
def lock() -> Iterator[TextIO]:
    """Hold the host-wide lock. Refuse if its holder is alive, and wait if a dead holder's guardian still has it."""
    paths.STATE.mkdir(mode=0o755, exist_ok=True)
    # Unreadable to others, who could otherwise hold the lock.
    with open(LOCK, "a+", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
        file.seek(0)
        holder = file.read().strip()

        def take() -> bool:
            is_taken = try_lock(file)
            if not is_taken and holder.isdigit() and Identity.of(int(holder)).alive():
                raise LabError(
                    f"another ksmlab is running (pid {holder}), and KSM's settings are host-wide",
                    "wait for it to end, or stop it with Ctrl-C",
                )
            return is_taken

        process.wait_for("a killed ksmlab's guardian to restore the host", take, timeout_s=150)
        file.truncate(0)
        file.write(str(os.getpid()))
        file.flush()
        yield file


def mend() -> bool:
    """Restore from a journal that was left behind; say whether there was one."""
    checks.root()
    with lock(), interrupts.shielded():
        return journal.restore()


class Custody:
    """The right to change the host's settings. `found` is the journal of how they were before."""

    def __init__(self, record: Journal, host: Host, ksmd: int) -> None:
        self.host = host
        self.found = record
        self.ksmd = ksmd
        self.ksm = Ksm()
        self.smt = Smt()
        self._journalled = False

    def _before_change(self) -> None:
        self.found.save()
        self._journalled = True

    def own(self, pid: int) -> None:
        """Count a process as the lab's, and with it its PID namespace if it has one of its own."""
        self.found.owned = [*(identity for identity in self.found.owned if identity.alive()), Identity.of(pid)]
        self.found.save()

    def check_alone(self, among: list[int] | None = None) -> None:
        """Stop ksmd and refuse if a process that is not the lab's has mergeable memory. `among` narrows the search."""
        # A process is the lab's if it is owned, or lives in the PID namespace of an owned sandbox.
        owned = {identity.pid for identity in self.found.owned if identity.alive()}
        lab_namespaces = {procfs.pid_namespace(pid) for pid in owned} - {procfs.pid_namespace(os.getpid()), None}
        pids = procfs.pids() if among is None else among
        foreign = memory.mergeable(
            pid for pid in pids if pid not in owned and procfs.pid_namespace(pid) not in lab_namespaces
        )
        if foreign and self._journalled:
            self.ksm.run(STOP)
        checks.no_foreign_memory(foreign)

    def newcomer_watch(self) -> Callable[[], None]:
        """A check that is cheap enough to repeat while ksmd runs: it reads only the processes that began lately."""
        first_seen = dict.fromkeys(procfs.pids(), -float("inf"))

        def watch() -> None:
            now = time.monotonic()
            self.check_alone([pid for pid in procfs.pids() if now - first_seen.setdefault(pid, now) < 10])

        return watch

    def unmerge(self, *, then_stop: bool = True) -> None:
        self.check_alone()
        self._before_change()
        self.ksm.run(UNMERGE)
        if then_stop:
            self.ksm.run(STOP)

    def scan(self, settings: Mapping[str, str]) -> None:
        self.check_alone()
        self._before_change()
        self.ksm.apply({**settings, "run": SCAN})

    def confine_ksmd(self, cpus: frozenset[int]) -> None:
        self._before_change()
        os.sched_setaffinity(self.ksmd, cpus)

    def switch_zswap(self, state: str) -> None:
        current = swap.zswap_switch()
        if current in (None, state):
            return
        if self.found.zswap is None:
            self.found.zswap = current
            self.found.save()
        sysfs.write(sysfs.SYS / swap.ZSWAP, state)

    def switch_smt(self, state: str) -> None:
        if self.found.smt_control is None:
            self.found.smt_control = self.smt.control()
            self.found.online_cpus = sorted(self.smt.online())
            self.found.save()
        self.smt.switch_from(self.found.smt_control, self.found.online_cpus or (), state)


@contextmanager
def take() -> Iterator[Custody]:
    """Refuse or take custody of KSM and SMT. Whatever ends the block, they go back to how they were found."""
    checks.root()
    with interrupts.Cleanup() as cleanup:
        lock_file = cleanup.enter_context(lock())
        with interrupts.shielded():
            if journal.restore():
                log.info("restored the settings that an earlier, killed run had left changed")
        # Only now is the host as the run will leave it: a killed run may have left CPUs offline.
        host = read_host()
        ksmd = checks.for_custody(host)
        record = Journal(procfs.boot_id(), Ksm().settings(), sorted(procfs.allowed_cpus(sysfs.PROC / str(ksmd))))
        argv = process.python_module("lab.control.guardian")
        guardian = cleanup.enter_context(process.running(argv, outlives=True, pass_fds=[lock_file.fileno()], cwd="/"))
        if not process.next_line(guardian):
            raise LabError("the guardian, which restores the host after a kill, did not start", "reinstall ksmlab")
        cleanup.callback(journal.restore)
        yield Custody(record, host, ksmd)
