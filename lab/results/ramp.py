"""How fast the saving arrives at a scanning arm's own rate. A run keeps these in ramps.jsonl."""

from pathlib import Path

from pydantic import ValidationError

from lab.errors import BadInput
from lab.plan.factors import Level
from lab.results import files
from lab.results.stored import Amount, Count, Number, Stored, explain

FILE = "ramps.jsonl"


class Ramp(Stored):
    """Freshly booted, warm and idle guests, from the moment when ksmd starts."""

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


def read_ramps(folder: Path) -> list[Ramp]:
    path = folder / FILE
    try:
        return [Ramp.model_validate_json(line, strict=True) for line in path.read_bytes().splitlines() if line.strip()]
    except FileNotFoundError:
        return []
    except ValidationError as error:
        raise BadInput(
            f"{path} is damaged: {explain(error)}", "remove it; `sweep --resume` then measures it again"
        ) from None


def add_ramp(folder: Path, ramp: Ramp) -> None:
    files.replace(folder / FILE, "".join(f"{one.model_dump_json()}\n" for one in (*read_ramps(folder), ramp)).encode())
