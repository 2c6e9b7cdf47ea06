"""The sweep: fleets, blocks and arms in the schedule's order, with each point on disk as it is measured."""

import contextlib
import secrets
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from lab import interrupts
from lab.errors import LabError
from lab.fleet.balancer import BalancerTrouble
from lab.fleet.domain import BALANCER
from lab.fleet.guests import Fleet
from lab.host import checks, packages, perf
from lab.load.generator import Generator, Local, local_version
from lab.load.remote import Peer, opened_to
from lab.load.tools import TOOLS
from lab.plan.model import Plan
from lab.plan.schedule import Block, estimate_s, schedule
from lab.plan.values import spell_counts
from lab.plan.workload import WorkloadFile
from lab.results import files
from lab.results.point import Point, environment_of
from lab.results.run import Run, now, require_unused
from lab.sweep import record, validity
from lab.sweep.figures import figures
from lab.sweep.measure import Instrument, warm
from lab.sweep.setup import Lab, open_lab, usable_cores


class Progress(Protocol):
    def say(self, text: str) -> None: ...
    def begin(self, costs_s: Sequence[float]) -> None: ...
    def step(self, block: Block, doing: str) -> None: ...
    def measured(self, point: Point) -> None: ...
    def block_done(self) -> None: ...


@dataclass
class History:
    """What a run already holds."""

    attempts: dict[int, int] = field(default_factory=dict)
    valid: dict[int, set[str]] = field(default_factory=dict)
    boots: int = 0

    def add(self, points: Iterable[Point]) -> "History":
        for point in points:
            block = point.block or 0
            self.attempts[block] = max(self.attempts.get(block, 0), point.attempt or 0)
            self.boots = max(self.boots, point.boot or 0)
            if point.valid:
                self.valid.setdefault(block, set()).add(point.label)
        return self

    def unfinished(self, blocks: Iterable[Block]) -> list[Block]:
        return [block for block in blocks if self.valid.get(block.number) != set(block.labels)]


class Sweep:
    def __init__(
        self, lab: Lab, fleet: Fleet, run: Run, history: History, progress: Progress, peer: Peer | None
    ) -> None:
        self.lab, self.fleet, self.run, self.history, self.progress, self.peer = (
            lab,
            fleet,
            run,
            history,
            progress,
            peer,
        )
        self.plan = lab.plan
        self.events = perf.available() if self.plan.perf else []
        self._relay = contextlib.ExitStack()
        self._instrument: Instrument | None = None
        self._fleet_number = 0

    def take(self, blocks: Sequence[Block]) -> None:
        with self._relay:
            for block in blocks:
                for attempts_left in reversed(range(self.plan.attempts)):
                    if self._attempt(block, last=not attempts_left):
                        break
                self.progress.block_done()

    def _attempt(self, block: Block, *, last: bool) -> bool:
        """All of the block's arms, back to back. After an invalid one the rest matter only if no retry follows."""
        instrument = self._fleet_for(block)
        if self.history.valid.pop(block.number, None):
            self.run.supersede(block.number)
        attempt = self.history.attempts.get(block.number, 0) + 1
        for label in block.labels:
            self.progress.step(block, f"measuring {label}")
            point = self._point(instrument, block, attempt, label)
            with interrupts.shielded():
                self.run.append(point)
            self.history.add([point])
            self.progress.measured(point)
            if self._instrument is None or not (point.valid or last):
                break
        return not self.history.unfinished([block])

    def _fleet_for(self, block: Block) -> Instrument:
        if self._instrument and (troubles := self.fleet.troubles()):
            self.progress.say(f"{troubles[0]} between two measurements; booting a new fleet")
            self._give_up_fleet(f"before block {block.number}")
        if self._instrument is None or block.fleet != self._fleet_number:
            self._instrument, self._fleet_number = self._fresh_fleet(block), block.fleet
        if block.vms > len(self.fleet.web):
            self.progress.step(block, "booting")
        running = set(self.fleet.guests)
        try:
            newcomers = self.fleet.resize(block.vms)
        finally:
            self._keep_consoles("boot", self.fleet.guests.keys() - running)
        warm(self.fleet, newcomers, self.plan.guest_warmup_requests)
        return self._instrument

    def _fresh_fleet(self, block: Block) -> Instrument:
        """Stop the guests, switch SMT, and read the topology again."""
        custody, fleet = self.lab.custody, self.fleet
        self._relay.close()
        fleet.stop_all()
        custody.unmerge()
        if block.smt:
            custody.switch_smt(block.smt)
        fleet.placement = self.lab.placement.on(usable_cores())
        if not fleet.placement.guests:
            raise LabError("the guests' cores have no usable CPU left", "start the lab outside any cpuset")
        custody.confine_ksmd(fleet.placement.guests)
        self.history.boots += 1
        generator: Generator = Local(fleet.box, fleet.placement.load)
        if self.peer:
            generator = self._relay.enter_context(
                opened_to(self.peer, fleet.box, BALANCER.address, fleet.placement.load)
            )
        return Instrument(self.lab, fleet, generator, self.events)

    def _point(self, instrument: Instrument, block: Block, attempt: int, label: str) -> Point:
        plan, name = self.plan, f"block{block.number:04}-try{attempt}-{label}"
        facts = self._facts(block, attempt, label)
        try:
            if label == block.labels[0]:
                self.fleet.check_health()
            evidence = instrument.measure(plan.arms[label], block.concurrency)
        except BalancerTrouble as trouble:
            self._give_up_fleet(name)
            return Point(**facts, valid=False, problems=[*self.fleet.troubles(), trouble.message])
        self.run.keep_raw(f"{name}.txt", evidence.outcome.output)
        if evidence.guest_troubles:
            self._give_up_fleet(name)
        problems = validity.problems(evidence, plan)
        return Point(
            **facts,
            **figures(evidence, guest_cpus=len(self.fleet.placement.guests)),
            valid=not problems,
            problems=[files.scrub(problem) for problem in problems],
            warnings=validity.warnings(evidence, plan),
            bottleneck=validity.bottleneck(evidence),
        )

    def _facts(self, block: Block, attempt: int, label: str) -> dict[str, Any]:
        plan, info = self.plan, self.run.info
        return {
            "repeat": block.repeat,
            "block": block.number,
            "attempt": attempt,
            "vms": block.vms,
            "ksm": plan.arms[label],
            "label": label,
            "smt": self.lab.custody.smt.state(),
            "concurrency": block.concurrency,
            "clients": block.concurrency,
            "accel": info.accel,
            "environment": environment_of(info.accel, info.host["virtual_machine"]),
            "verified": True,
            "guest": plan.guest,
            "workload": info.plan["workload"],
            "tool": plan.tool,
            "keep_alive": plan.keep_alive,
            "huge_pages": plan.huge_pages,
            "time": now(),
            "boot": self.history.boots,
            "guest_cpus": spell_counts(self.fleet.placement.guests),
        }

    def _keep_consoles(self, occasion: str, numbers: Iterable[int]) -> None:
        for guest in (self.fleet.guests[number] for number in sorted(numbers)):
            console = self.fleet.console(guest.seat)[-65536:]
            text = f"--- {guest.seat.name}, {occasion}\n{console}{self.fleet.last_words(guest)}\n"
            self.run.keep_raw(f"consoles-boot{self.history.boots}.txt", text)

    def _give_up_fleet(self, name: str) -> None:
        self._keep_consoles(name, self.fleet.guests)
        self._instrument = None


def sweep(plan: Plan, workload: WorkloadFile, out: Path, stored: Run | None, progress: Progress) -> list[Block]:
    """Run the plan into `out`, or continue the `stored` run there. Return the blocks still without a valid result."""
    seed = stored.info.seed if stored else secrets.randbelow(2**32)
    plan = plan if plan.seed is not None else plan.model_copy(update={"seed": seed})
    if stored:
        record.require_same_plan(stored, plan, workload)
    else:
        require_unused(out)
    checks.root()
    checks.room_for_results(out, plan.measurements)
    packages.require(["ssh" if plan.load_host else plan.tool])
    peer = Peer.reach(plan.load_host, TOOLS[plan.tool]) if plan.load_host else None

    with open_lab(plan, workload, progress.say) as lab:
        info = record.describe(lab, peer.tool_version if peer else local_version(TOOLS[plan.tool]))
        if stored:
            record.require_same_lab(stored.info, info)
            stored.mend_tail()
        with interrupts.shielded():
            run = stored or Run.create(out, info)
            files.replace(out / record.WORKLOAD_COPY, workload.text.encode())
        history = History().add(run)
        blocks = history.unfinished(schedule(plan))
        if blocks:
            progress.begin(estimate_s(plan, blocks, lab.choice.accel))
            with lab.fleet() as fleet:
                Sweep(lab, fleet, run, history, progress, peer).take(blocks)
        return history.unfinished(blocks)
