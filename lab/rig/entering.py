"""Bring KSM into a state, and notice what disturbs it there: a change of its settings, or a pause of the lab itself."""

import threading
import time

from lab.control.custody import Custody
from lab.control.merging import FLAT_OUT, merge_until_level
from lab.fleet.pools import Fleet
from lab.host.ksm import SCAN, STOP
from lab.plan.factors import FACTORS, KSM_KEYS
from lab.plan.model import Plan
from lab.plan.states import State
from lab.rig.evidence import StateStart

CHECK_EVERY_S = 0.4


def settings_for(plan: Plan, custody: Custody, *, scanning: bool) -> dict[str, str]:
    """Return KSM's settings for a merge, or with `scanning` for the scanner too. Unset keys stay as found."""
    # smart_scan has the kernel's default, since a scanning state stands for a host in production.
    settings = {"smart_scan": "1"} if scanning else {}
    for key in KSM_KEYS:
        value = getattr(plan, key)
        if value is None:
            value = custody.found.ksm.get(key)
        if value is not None and (scanning or not FACTORS[key].needs_scanning):
            settings[key] = str(int(value) if isinstance(value, bool) else value)
    return settings


def start_scanning(plan: Plan, custody: Custody) -> None:
    custody.scan(settings_for(plan, custody, scanning=True))


def reach(state: State, plan: Plan, custody: Custody, fleet: Fleet) -> StateStart:
    """Unmerge, merge and start ksmd as far as the state asks for each, and return what KSM shows before any load."""
    treatment = state.treatment
    for_merging = settings_for(plan, custody, scanning=False)

    def huge_kib() -> int:
        return sum(guest.ram().huge_kib for guest in fleet.mergeable) if plan.huge_pages else 0

    # use_zero_pages and max_page_sharing shape only later merges, so a change of them needs an unmerge.
    can_stay_merged = treatment.merges and for_merging.items() <= custody.ksm.settings().items()
    # Under a RAM limit a fleet has only one state, and unmerging could get a VM killed.
    if not plan.ram_limit and not can_stay_merged:
        custody.unmerge()
    merge = merge_until_level(custody, FLAT_OUT | for_merging, huge_kib) if treatment.merges else None
    if merge and not treatment.shares:
        custody.unmerge()
    counters = custody.ksm.counters()
    saved_kib = sum(guest.ram().saved_kib for guest in fleet.mergeable)
    if treatment.scans:
        start_scanning(plan, custody)
    return StateStart(merge, counters, saved_kib)


class Guard:
    """Watches KSM's settings, and hyperthreading, from the moment when a state is reached."""

    def __init__(self, state: State, custody: Custody) -> None:
        self.state = state
        self.changed: set[str] = set()
        self.smt_seen: set[str] = set()
        self._smt = custody.smt
        self._ksm = custody.ksm
        self._expected = custody.ksm.settings()
        if self._expected.get("advisor_mode", "none") != "none":
            # The kernel's advisor changes this setting itself.
            del self._expected["pages_to_scan"]
        self._watch_newcomers = custody.newcomer_watch()

    def check(self) -> None:
        """Note any change of KSM's settings or of hyperthreading. While scanning, refuse others' mergeable memory."""
        now = self._ksm.settings()
        self.changed.update(name for name, value in self._expected.items() if now[name] != value)
        if smt := self._smt.state():
            self.smt_seen.add(smt)
        if self.state.treatment.scans:
            self._watch_newcomers()

    def let_scan(self, allowed: bool) -> None:
        """Pause ksmd or let it go on, if this state has it running."""
        wanted = SCAN if allowed and self.state.treatment.scans else STOP
        if wanted != self._expected["run"]:
            self.check()
            self._ksm.run(wanted)
            self._expected["run"] = wanted


BEAT_S = 0.25


def _now() -> float:
    # Unlike the monotonic clock, this one goes on while the host sleeps.
    return time.clock_gettime(time.CLOCK_BOOTTIME)


class Heartbeat:
    """Notices a pause of the lab itself, such as a suspended host, as a long gap between two beats."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._last = _now()
        self._longest_s = 0.0

    def beat(self) -> None:
        with self._lock:
            now = _now()
            self._longest_s = max(self._longest_s, now - self._last)
            self._last = now

    def longest_pause_s(self) -> float:
        """Return the longest pause since the last call, and start afresh."""
        self.beat()
        with self._lock:
            longest_s = self._longest_s
            self._longest_s = 0.0
        return longest_s
