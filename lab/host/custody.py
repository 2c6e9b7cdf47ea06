"""Custody of the host-wide settings: the lock, the journal and the guardian. Every change goes through here."""

import fcntl
import os
import select
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TextIO

from lab import interrupts, paths, process
from lab.errors import LabError
from lab.host import checks, journal, memory, processes, sysfs
from lab.host.journal import Journal
from lab.host.ksm import SCAN, STOP, UNMERGE, Ksm
from lab.host.processes import Identity
from lab.host.smt import Smt

LOCK = paths.STATE / "lock"
# smart_scan skips pages, which can make sharing look level when it is not.
FLAT_OUT = {"advisor_mode": "none", "pages_to_scan": "20000", "sleep_millisecs": "0", "smart_scan": "0"}
LEVEL_TOLERANCE = 0.002
MERGE_TIMEOUT_S = 900


@contextmanager
def lock() -> Iterator[TextIO]:
    paths.STATE.mkdir(mode=0o755, exist_ok=True)
    # Unreadable to others, who could otherwise hold the lock.
    with open(LOCK, "a+", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
        file.seek(0)
        holder = file.read().strip()

        def take() -> bool:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                if holder.isdigit() and Identity.of(int(holder)).alive():
                    raise LabError(
                        f"another ksmlab is running (pid {holder}), and KSM's settings are host-wide",
                        "wait for it to end, or stop it with Ctrl-C",
                    ) from None
                return False
            return True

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


@dataclass(frozen=True)
class Merge:
    """How sharing grew: (seconds, pages saved), and the passes that it took."""

    curve: list[tuple[float, int]]
    passes: int

    @property
    def seconds(self) -> float:
        return self.curve[-1][0]


def is_level(after_pass: list[int]) -> bool:
    """The first pass only takes checksums and the second merges, so only a third can show that nothing is left."""
    return len(after_pass) >= 3 and after_pass[-1] - after_pass[-2] <= LEVEL_TOLERANCE * after_pass[-1]


class Custody:
    def __init__(self, record: Journal, ksmd: int) -> None:
        self.found = record
        self.ksmd = ksmd
        self.ksm = Ksm()
        self.smt = Smt()
        self._journalled = False

    def _before_change(self) -> None:
        if not self._journalled:
            self.found.save()
            self._journalled = True

    def own(self, pid: int) -> None:
        """Count a process as the lab's, and with it its PID namespace if it has one of its own."""
        self.found.owned = [*(one for one in self.found.owned if one.alive()), Identity.of(pid)]
        self.found.save()

    def check_alone(self, among: list[int] | None = None) -> None:
        owned = {one.pid for one in self.found.owned if one.alive()}
        spaces = {processes.pid_namespace(pid) for pid in owned} - {processes.pid_namespace(os.getpid()), None}

        def is_ours(pid: int) -> bool:
            return pid in owned or processes.pid_namespace(pid) in spaces

        foreign = memory.mergeable(processes.pids() if among is None else among, skip=is_ours)
        if foreign and self._journalled:
            self.ksm.run(STOP)
        checks.no_foreign_memory(foreign)

    def newcomer_watch(self) -> Callable[[], None]:
        """A check that is cheap enough to repeat while ksmd runs: it reads only the processes that began lately."""
        born = dict.fromkeys(processes.pids(), -float("inf"))

        def watch() -> None:
            now = time.monotonic()
            self.check_alone([pid for pid in processes.pids() if now - born.setdefault(pid, now) < 10])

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

    def merge(self, settings: Mapping[str, str] = FLAT_OUT) -> Merge:
        """Scan until sharing is level over whole passes, then stop ksmd."""
        watch = self.newcomer_watch()
        first_pass = self.ksm.counters().full_scans
        self.scan(settings)
        started = time.monotonic()
        curve = [(0.0, self.ksm.counters().pages_saved)]
        after_pass: dict[int, int] = {}

        def level() -> bool:
            counters = self.ksm.counters()
            elapsed_s = time.monotonic() - started
            if counters.full_scans > first_pass:
                after_pass.setdefault(counters.full_scans, counters.pages_saved)
            done = is_level(list(after_pass.values()))
            # Ever sparser samples keep the curve short however long the merge takes.
            if done or elapsed_s > curve[-1][0] * 1.08 + 0.05:
                curve.append((round(elapsed_s, 3), counters.pages_saved))
                watch()
            if self.ksm.settings()["run"] != SCAN:
                raise LabError(
                    "something else stopped ksmd during a merge", "run `ksmlab inspect` to see who manages KSM"
                )
            return done

        process.wait_for("KSM's sharing to become level", level, timeout_s=MERGE_TIMEOUT_S)
        self.ksm.run(STOP)
        return Merge(curve, self.ksm.counters().full_scans - first_pass)

    def confine_ksmd(self, cpus: frozenset[int]) -> None:
        self._before_change()
        os.sched_setaffinity(self.ksmd, cpus)

    def switch_smt(self, state: str) -> None:
        if self.found.smt_control is None:
            self.found.smt_control, self.found.online_cpus = self.smt.control(), sorted(self.smt.online())
            self.found.save()
        self.smt.switch(state)
        if self.smt.state() != state:
            raise LabError(f"SMT is not {state} after writing that to smt/control", "leave out --smt")


def _start_guardian(held: TextIO) -> process.Child:
    guardian = process.spawn(
        process.python_module("lab.host.guardian"),
        outlives=True,
        pass_fds=[held.fileno()],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        cwd="/",
    )
    assert guardian.stdout is not None
    if not select.select([guardian.stdout], [], [], 120)[0] or not guardian.stdout.readline():
        process.end(guardian)
        raise LabError("the guardian, which restores the host after a kill, did not start", "reinstall ksmlab")
    return guardian


@contextmanager
def take(say: Callable[[str], None]) -> Iterator[Custody]:
    """Refuse or take custody of KSM and SMT. Whatever ends the block, they go back to how they were found."""
    checks.root()
    checks.ksm_writable(Ksm())
    with interrupts.Cleanup() as cleanup:
        held = cleanup.enter_context(lock())
        with interrupts.shielded():
            if journal.restore():
                say("restored the settings that an earlier, killed run had left changed")
        checks.no_ksmtuned()
        checks.no_foreign_memory(memory.mergeable(processes.pids()))
        ksmd = checks.ksmd_visible()
        # From /proc, because sched_getaffinity leaves out the CPUs that are offline.
        ksmd_cpus = sysfs.cpu_list(processes.status_field(sysfs.PROC / str(ksmd), "Cpus_allowed_list") or "")
        record = Journal(journal.boot_id(), Ksm().settings(), sorted(ksmd_cpus))
        cleanup.callback(process.end, _start_guardian(held))
        cleanup.callback(journal.restore)
        yield Custody(record, ksmd)
