"""A run: a folder with run.json, points.jsonl and raw/."""

import codecs
import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import Field, ValidationError

from lab import __version__
from lab.errors import BadInput, BadValue, LabError
from lab.plan.arms import Contrast
from lab.plan.factors import Level
from lab.results import files
from lab.results.point import REPLACED, Point
from lab.results.stored import Count, PlainParts, Stored, Whole, explain

FORMAT = 3
MAX_INFO_BYTES = 16 << 20
MAX_LINE_BYTES = 64 << 20


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


class FleetInfo(Stored):
    levels: dict[str, Level]
    image: dict[str, str]
    placement: dict[str, list[int] | int | None]
    # Those of the guests' cores.
    caches_kib: dict[str, Whole]
    kernel_args: str
    memory_mib: Count
    balancer_merged: bool
    # The user's own, by its digest. The image and the kernel arguments are then the balancer's alone.
    disk: dict[str, str | int | None] | None = None


class RunInfo(Stored):
    """run.json. The plan is kept as plain values, so a run opens whatever later releases ask of a plan."""

    format: int = FORMAT
    ksmlab: str = __version__
    # Of the lab's own checkout, with "+changes" if its files differed from it. None if it was not installed from one.
    commit: str | None = None
    imported: bool = False
    started: str = Field(default_factory=now)
    plan: dict[str, Any] = Field(default_factory=dict)
    contrast: Contrast = Contrast()
    seed: int | None = None
    measurements: Whole | None = None
    accel: str | None = None
    accel_reason: str | None = None
    host: dict[str, Any] = Field(default_factory=dict)
    versions: dict[str, str | None] = Field(default_factory=dict)
    image: dict[str, str] = Field(default_factory=dict)
    placement: dict[str, Any] = Field(default_factory=dict)
    kernel_args: str | None = None
    ksm_found: dict[str, str] = Field(default_factory=dict)
    pairing_reason: str | None = None
    # One for each combination of the factors that need a fleet of their own. The fields above describe the first.
    fleets: list[FleetInfo] = Field(default_factory=list)
    # Whether every block has had its attempts. None where a run does not say.
    finished: bool | None = None
    # How often it was made longer after it had an interval.
    extensions: Annotated[int, Field(ge=0, le=10_000)] = 0

    @property
    def host_has_huge_pages(self) -> bool:
        return self.host.get("transparent_huge_pages") != "never" and not self.host.get("private_kernel")


def require_unused(folder: Path) -> None:
    if folder.exists() and not (folder.is_dir() and not any(folder.iterdir())):
        raise BadInput(
            f"{folder} exists already, and is never overwritten",
            "choose another --out; or continue it with --resume (a sweep) or --append (an import)",
        )


def _line(point: Point) -> bytes:
    return point.model_dump_json().encode() + b"\n"


def _batches(points: Sequence[Point]) -> Iterator[bytes]:
    """A block's rows go down in one write, and a large import's need not all be in memory twice."""
    return (b"".join(map(_line, points[start : start + 1000])) for start in range(0, len(points), 1000))


def _is_torn(line: bytes, error: ValueError) -> bool:
    is_last = not line.endswith(b"\n") and len(line) < MAX_LINE_BYTES
    return is_last and isinstance(error, ValidationError) and error.errors()[0]["type"] == "json_invalid"


def _info(data: bytes, path: Path) -> RunInfo:
    if len(data) > MAX_INFO_BYTES:
        raise BadValue(f"it is larger than the limit of {MAX_INFO_BYTES >> 20} MiB")
    values = json.loads(data)
    if not isinstance(values, dict) or type(values.get("format")) is not int or not 0 < values["format"] < 10**6:
        raise BadValue("format: it does not say which format it has")
    if values["format"] > FORMAT:
        raise BadInput(f"{path} has format {values['format']}, from a newer ksmlab", "upgrade ksmlab")
    text = json.dumps(values)
    PlainParts.model_validate_json(text, strict=True)
    return RunInfo.model_validate_json(text, strict=True)


class Run:
    def __init__(self, folder: Path, info: RunInfo) -> None:
        self.folder = folder
        self.info = info
        self._points = folder / "points.jsonl"

    @property
    def name(self) -> str:
        return self.folder.resolve().name

    @classmethod
    def create(cls, folder: Path, info: RunInfo, points: Sequence[Point] = ()) -> Self:
        """A run that cannot be written whole leaves nothing that would block the next try."""
        require_unused(folder)
        files.make_folder(folder)
        try:
            files.append(folder / "points.jsonl", _batches(points))
            files.replace(folder / "run.json", info.model_dump_json(indent=2).encode() + b"\n")
        except BaseException:
            with suppress(OSError):
                (folder / "points.jsonl").unlink()
            raise
        return cls(folder, info)

    @classmethod
    def open(cls, folder: Path) -> Self:
        path = folder / "run.json"
        try:
            with path.open("rb") as file:
                return cls(folder, _info(file.read(MAX_INFO_BYTES + 1), path))
        except OSError as error:
            raise BadInput(
                f"{folder} is not a run: run.json: {error.strerror}", "give a folder that `sweep` or `import` made"
            ) from None
        except (ValueError, RecursionError) as error:
            raise BadInput(f"{path} is damaged: {explain(error)}", "mend it, or restore it from a copy") from None

    def __iter__(self) -> Iterator[Point]:
        """The points in the order measured. A last line that a kill has torn is passed over."""
        if not self._points.exists():
            return
        if not self._points.is_file():
            raise BadInput(f"{self._points} is damaged: it is not a file", "restore it from a copy")
        with self._points.open("rb") as file:
            for number, line in enumerate(iter(lambda: file.readline(MAX_LINE_BYTES), b""), 1):
                try:
                    if line.strip():
                        yield Point.model_validate_json(line.removeprefix(codecs.BOM_UTF8), strict=True)
                except ValueError as error:
                    if not _is_torn(line, error):
                        raise BadInput(
                            f"{self._points}: line {number} is damaged: {explain(error)}",
                            "mend or remove that line",
                        ) from None

    def _require_in_place(self) -> None:
        """Writing on would leave a folder with rows but no run.json, which nothing can read."""
        if not (self.folder / "run.json").exists():
            raise LabError(
                f"{self.folder} was deleted or moved while the run was being written",
                "if it was moved, continue it there with --resume; if it was deleted, start a new run",
            )

    def amend(self, **changes: object) -> None:
        self._require_in_place()
        self.info = self.info.model_copy(update=changes)
        files.replace(self.folder / "run.json", self.info.model_dump_json(indent=2).encode() + b"\n")

    def append(self, *points: Point) -> None:
        self._require_in_place()
        files.append(self._points, _batches(points))

    def _rewrite(self, points: Iterable[Point]) -> None:
        self._require_in_place()
        files.replace(self._points, b"".join(map(_line, points)))

    def mend_tail(self) -> None:
        """Make the file safe to append to. What there was of a torn line is kept in raw/."""
        tail = self._points.read_bytes().rpartition(b"\n")[2] if self._points.exists() else b""
        if tail:
            self.keep_raw("torn-lines.txt", tail.decode(errors="replace") + "\n")
            self._rewrite(self)

    def supersede(self, block: int) -> None:
        """Keep a block's earlier rows, but no longer as valid: its arms count only when measured back to back."""
        replaced = {"valid": False, "problems": [REPLACED]}
        self._rewrite(
            point.model_copy(update=replaced) if point.block == block and point.valid else point for point in self
        )

    def keep_raw(self, name: str, text: str, *, private: bool = False) -> None:
        self._require_in_place()
        files.make_folder(self.folder / "raw")
        files.append(self.folder / "raw" / name, files.scrub(text).encode(), mode=0o600 if private else 0o644)
