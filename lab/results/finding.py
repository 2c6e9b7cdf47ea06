"""Finding runs by name."""

from pathlib import Path

from lab import paths
from lab.errors import BadInput

RESULTS = Path("results")
_SHIPPED = "recorded-"


def recordings() -> list[Path]:
    return sorted(file.parent for file in paths.RECORDINGS.glob(f"{_SHIPPED}*/run.json"))


def own_runs() -> list[Path]:
    """Lists the runs under results/, with the one that was last measured or imported at the end."""
    files = [file for file in RESULTS.glob("*/points.jsonl") if not file.parent.name.startswith(_SHIPPED)]
    return [file.parent for file in sorted(files, key=lambda file: file.stat().st_mtime)]


def find_run(name: str) -> Path:
    """A folder, a file in it, `latest`, or the name of a run under results/ or of one that ships with the lab."""
    path = Path(name)
    if path.exists():
        return path.parent if path.name in ("run.json", "points.jsonl") else path
    if name == "latest":
        if not own_runs():
            raise BadInput("latest: there is no run under results/", "give a run's folder, or try recorded-sweep")
        return own_runs()[-1]
    named = [folder for folder in recordings() if path in (Path(folder.name), RESULTS / folder.name)]
    named += [folder for folder in own_runs() if folder.name == name]
    return named[0] if named else path
