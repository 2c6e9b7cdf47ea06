"""The sweep: fleets, blocks and arms in the schedule's order, with each row on disk as it is measured."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple, Protocol, Self

from lab import interrupts
from lab.errors import Mishap
from lab.fleet.spec import Layout
from lab.plan.choices import Accel, Pairing
from lab.plan.costs import estimate_s
from lab.plan.experiment import Cell, Experiment
from lab.plan.factors import LISTED, Level
from lab.plan.schedule import Block, schedule
from lab.plan.serving import DISK
from lab.plan.values import spell_counts
from lab.results.point import FailedIn, Point, environment_of
from lab.results.ramp import add_ramp
from lab.results.run import Run, now
from lab.rig.evidence import FleetFacts
from lab.rig.protocol import Rig
from lab.sweep import rows, toggle, twins
from lab.sweep.history import History, missing_ramps
from lab.sweep.measurement import Measurement, Wreck


class Step(NamedTuple):
    repeat: int | None
    levels: Mapping[str, Level]
    vms: int

    @classmethod
    def of(cls, block: Block) -> Self:
        return cls(block.repeat, block.cell.levels, block.vms)


class Progress(Protocol):
    def say(self, text: str) -> None: ...
    def begin(self, costs_s: Sequence[float]) -> None: ...
    def step(self, step: Step, doing: str) -> None: ...
    def measured(self, point: Point) -> None: ...
    def block_done(self) -> None: ...


class Sweep:
    def __init__(self, experiment: Experiment, rig: Rig, run: Run, progress: Progress) -> None:
        self.experiment, self.rig, self.run, self.progress = experiment, rig, run, progress
        self.history = History().add(run)
        self._is_twins = experiment.pairing is Pairing.TWINS
        # The schedule's number for the fleet that runs; None if there is none, or it has broken.
        self._fleet: int | None = None
        self._blocks = schedule(experiment)
        # The cells whose guests are known to boot.
        self._proven = {block.cell for block in self._blocks if block.number in self.history.valid}

    def take(self) -> list[Block]:
        """Measure what the run still lacks. Return the blocks that got no valid result."""
        blocks = self.history.unfinished(self._blocks)
        accel, ramps = Accel(self.run.info.accel or Accel.TCG), missing_ramps(self.experiment, self.run)
        self.progress.begin(estimate_s(blocks, self.experiment.pools, accel, ramps))
        for block in blocks:
            for attempts_left in reversed(range(self.experiment.plan.attempts)):
                self._attempt(block, last=not attempts_left)
                if not self.history.unfinished([block]):
                    break
            self.progress.block_done()
        for cell in ramps:
            self._ramp(cell)
            self.progress.block_done()
        return self.history.unfinished(blocks)

    def _ramp(self, cell: Cell) -> None:
        """On guests of its own: those that have been merged once have lost their huge pages."""
        vms, patient, mishaps = max(cell.plan.vms), False, 0
        while mishaps < cell.plan.attempts:
            self.progress.step(Step(None, cell.idle_levels, vms), "timing the saving at the scanner's own rate")
            try:
                self.rig.boot(cell, Layout(vms))
                self.rig.resize(vms)
                ramp = self.rig.ramp(cell, patient=patient)
            except Mishap as mishap:
                mishaps += 1
                self.progress.say(f"  not timed: {mishap.message.splitlines()[0]}")
                continue
            if patient or ramp.seconds_to_90_percent is not None or ramp.curve[-1][0] >= ramp.limit_seconds:
                add_ramp(self.run.folder, ramp)
                return
            patient = True

    def _attempt(self, block: Block, *, last: bool) -> None:
        attempt = self.history.attempts.get(block.number, 0) + 1
        try:
            fleet = self._fleet_for(block)
        except Mishap as mishap:
            setting = self._setting(block, attempt, block.labels[0], None)
            self._store(rows.failed(setting, self.rig.troubles() or [mishap.message], FailedIn.BOOT))
            self._give_up_fleet(f"before block {block.number}")
            # Guests that have never booted will not do so for the next block either. A disk's boot takes minutes.
            is_proven = any(cell.fleet_levels == block.cell.fleet_levels for cell in self._proven)
            if (last or block.cell.serving.disk) and not is_proven:
                raise
            return
        if self.history.valid.pop(block.number, None):
            self.run.supersede(block.number)
        is_broken = False
        for found in self._measure(block, attempt, fleet):
            point = self._judge(found, block, attempt, fleet)
            self._store(point)
            is_broken = is_broken or isinstance(found, Wreck)
            # After an invalid arm the rest matter only if no retry follows. A twin's baseline is measured already.
            if not (point.valid or last or self._is_twins):
                break
        if is_broken:
            self._give_up_fleet(f"block {block.number}, try {attempt}")

    def _fleet_for(self, block: Block) -> FleetFacts:
        if self._fleet is not None and (troubles := self.rig.troubles()):
            self.progress.say(f"{troubles[0]}; booting a new fleet")
            self._give_up_fleet(f"before block {block.number}")
        self.progress.step(Step.of(block), "getting the guests ready")
        if self._fleet != block.fleet:
            self.history.boots += 1
            self.rig.boot(block.cell, self._layout(block.cell, block.repeat))
            self._fleet = block.fleet
        fleet = self.rig.resize(block.vms)
        self._keep_consoles("boot", only_new=True)
        self._proven.add(block.cell)
        return fleet

    def _layout(self, cell: Cell, repeat: int) -> Layout:
        return Layout(
            slots=max(cell.plan.vms),
            pools=self.experiment.pools,
            merging_pool=twins.merging_pool(repeat) if self._is_twins else toggle.POOL,
            swap=self._is_twins and not cell.plan.keeps_arms_apart,
            merges_balancer=self.experiment.merges_balancer(cell),
        )

    def _measure(self, block: Block, attempt: int, fleet: FleetFacts) -> Iterator[Measurement | Wreck]:
        def announce(what: str) -> None:
            self.progress.step(Step.of(block), f"measuring {what}")

        if not self._is_twins:
            return toggle.measure(self.rig, block, announce)
        seed = f"{self.experiment.seed} {block.number} {attempt}"
        return twins.measure(self.rig, block, announce, swaps=fleet.swaps, seed=seed)

    def _judge(self, found: Measurement | Wreck, block: Block, attempt: int, fleet: FleetFacts) -> Point:
        setting = self._setting(block, attempt, found.label, fleet)
        if isinstance(found, Wreck):
            return rows.failed(setting, found.problems, FailedIn.TWIN if found.in_twin else FailedIn.ARM)
        name = f"block{block.number:04}-try{attempt}-{found.label}"
        for suffix, output in zip(("", ".warmup"), rows.raw_output(found.own), strict=True):
            self.run.keep_raw(f"{name}{suffix}.txt", output)
        return rows.judged(setting, found, block.cell, fleet)

    def _setting(self, block: Block, attempt: int, label: str, fleet: FleetFacts | None) -> rows.Columns:
        cell, plan, info = block.cell, block.cell.plan, self.run.info
        return {
            "repeat": block.repeat,
            "block": block.number,
            "attempt": attempt,
            "boot": self.history.boots,
            "time": now(),
            "vms": block.vms,
            "ksm": plan.arms[label],
            "label": label,
            "smt": fleet.smt if fleet else cell.smt,
            "concurrency": cell.concurrency,
            "clients": cell.concurrency,
            "accel": info.accel,
            "environment": environment_of(info.accel, info.host.get("virtual_machine")),
            "verified": True,
            "guest": DISK if cell.serving.disk else plan.guest,
            "workload": info.plan["workload"],
            "tool": plan.tool,
            "keep_alive": plan.keep_alive,
            "huge_pages": plan.huge_pages,
            "guest_cpus": fleet and spell_counts(fleet.guest_cpus),
            "pairing": self.experiment.pairing,
            "roles_swapped": fleet.swaps if fleet and self._is_twins else None,
            "balancer_merged": self.experiment.merges_balancer(cell),
            **{key: level for key, level in cell.levels.items() if key not in LISTED},
        }

    def _store(self, point: Point) -> None:
        with interrupts.shielded():
            self.run.append(point)
        self.history.add([point])
        self.progress.measured(point)

    def _keep_consoles(self, occasion: str, *, only_new: bool) -> None:
        for name, console in self.rig.consoles(only_new=only_new).items():
            self.run.keep_raw(f"consoles-boot{self.history.boots}.txt", f"--- {name}, {occasion}\n{console}\n")

    def _give_up_fleet(self, occasion: str) -> None:
        self._keep_consoles(occasion, only_new=False)
        self._fleet = None
