"""What a fleet did over time: how fast its saving arrived, and how it bore a burst of writes."""

from pathlib import Path
from typing import ClassVar, Literal, Self

from pydantic import ValidationError

from lab.errors import BadInput
from lab.plan.factors import Level
from lab.results import files
from lab.results.stored import Amount, Count, Name, Number, Stored, Whole, explain


class _Timeline(Stored):
    FILE: ClassVar[str]

    @classmethod
    def read(cls, folder: Path) -> list[Self]:
        path = folder / cls.FILE
        try:
            lines = path.read_bytes().splitlines()
            return [cls.model_validate_json(line, strict=True) for line in lines if line.strip()]
        except FileNotFoundError:
            return []
        except ValidationError as error:
            raise BadInput(
                f"{path} is damaged: {explain(error)}", "remove it; `sweep --resume` then measures it again"
            ) from None

    def add_to(self, folder: Path) -> None:
        lines = (f"{timeline.model_dump_json()}\n" for timeline in (*self.read(folder), self))
        files.replace(folder / self.FILE, "".join(lines).encode())


class Ramp(_Timeline):
    """Freshly booted, warm and idle VMs, from the moment when ksmd starts."""

    FILE = "ramps.jsonl"

    # The varied factors, but for those of the load, which an idle fleet does not feel.
    levels: dict[str, Level]
    vms: Count
    # KSM's settings as the kernel showed them, by their names in /sys/kernel/mm/ksm.
    settings: dict[str, str]
    # Seconds, and by how many MiB the guests' RAM had fallen.
    curve: list[tuple[Amount, Number]]
    # The whole fall, once a merge at full speed had finished the work.
    saving_mib: Number
    # None if the scan became level, or was ended at `limit_seconds`, short of 90%.
    seconds_to_90_percent: Amount | None
    limit_seconds: Count
    # Of one CPU, up to 90% of the saving.
    ksmd_cpu_percent: Amount | None


class Moment(Stored):
    """One short load during a burst. The first came before it, and ends at 0 seconds."""

    seconds: Number
    vms: Whole
    charged_mib: Amount
    swap_mib: Amount
    saved_mib: Number
    memory_stall_percent: Amount
    rps: Amount | None
    p99_ms: Amount | None


class Burst(_Timeline):
    """As many VMs as fit in a RAM limit, each overwriting `mib` of its merged data under load."""

    FILE = "bursts.jsonl"

    levels: dict[str, Level]
    label: Name
    vms: Count
    mib: Count
    moments: list[Moment]
    deaths: Whole
    # The VMs that were left and, once it was over, met the rule for fitting.
    fits: Whole
    seconds_writing: Amount
    # From the end of that until 90% of what was written was merged again. None if that was not seen.
    seconds_to_recover: Amount | None
    # Of the VMs that were left, in the load by which they were judged. None before format 4, which had no such rule.
    swap_reads: Whole | None = None


class GivenUp(_Timeline):
    """A burst or a ramp that failed at every attempt. If a resumed run has its result too, that counts instead."""

    FILE = "given-up.jsonl"

    kind: Literal["burst", "ramp"]
    # As its Burst or Ramp would have had them.
    levels: dict[str, Level]
    label: Name
    # At its last attempt.
    vms: Count
    problems: list[str]
