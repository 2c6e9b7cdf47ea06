"""A run: a folder with run.json, points.jsonl and raw/."""

import codecs
import json
import tomllib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Self

from pydantic import ValidationError

from lab.errors import BadInput, BadValue, LabError
from lab.plan.workload import Workload
from lab.results import files
from lab.results.info import FORMAT as FORMAT
from lab.results.info import RunInfo as RunInfo
from lab.results.info import now as now
from lab.results.row import REPLACED, Row
from lab.results.stored import PlainParts, explain
from lab.results.upgrade import upgrade

MAX_INFO_BYTES = 16 << 20
MAX_LINE_BYTES = 64 << 20


def require_unused(folder: Path) -> None:
    if folder.exists() and not (folder.is_dir() and not any(folder.iterdir())):
        raise BadInput(
            f"{folder} exists already, and is never overwritten",
            "choose another --out; or continue it with --resume (a sweep) or --append (an import)",
        )


def _line(row: Row) -> bytes:
    return row.model_dump_json().encode() + b"\n"


def _batches(rows: Sequence[Row]) -> Iterator[bytes]:
    """Joins the rows in thousands, so that a block goes down in one write and an import is not in memory twice."""
    return (b"".join(map(_line, rows[start : start + 1000])) for start in range(0, len(rows), 1000))


def _is_torn(line: bytes, error: ValueError) -> bool:
    """Whether the line is the file's last, and was cut short while it was being written."""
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
        self._rows = folder / "points.jsonl"
        # The rows of an older format, as they are read today. Its files stay as they are.
        self._upgraded: list[Row] | None = None

    @property
    def name(self) -> str:
        return self.folder.resolve().name

    @classmethod
    def create(cls, folder: Path, info: RunInfo, rows: Sequence[Row] = ()) -> Self:
        """A run that cannot be written whole leaves nothing that would block the next try."""
        require_unused(folder)
        files.make_folder(folder)
        info = info.with_levels(rows)
        try:
            files.append(folder / "points.jsonl", _batches(rows))
            files.save(folder / "run.json", info)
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
                run = cls(folder, _info(file.read(MAX_INFO_BYTES + 1), path))
        except OSError as error:
            raise BadInput(
                f"{folder} is not a run: run.json: {error.strerror}", "give a folder that `sweep` or `import` made"
            ) from None
        except (ValueError, RecursionError) as error:
            raise BadInput(f"{path} is damaged: {explain(error)}", "mend it, or restore it from a copy") from None
        if run.info.format < FORMAT:
            run.info, run._upgraded = upgrade(run.info, list(run), run.workload())
        return run

    def __iter__(self) -> Iterator[Row]:
        """The rows in the order measured. A last line that a kill has torn is passed over."""
        if self._upgraded is not None:
            yield from self._upgraded
            return
        if not self._rows.exists():
            return
        if not self._rows.is_file():
            raise BadInput(f"{self._rows} is damaged: it is not a file", "restore it from a copy")
        with self._rows.open("rb") as file:
            for number, line in enumerate(iter(lambda: file.readline(MAX_LINE_BYTES), b""), 1):
                try:
                    if line.strip():
                        yield Row.model_validate_json(line.removeprefix(codecs.BOM_UTF8), strict=True)
                except ValueError as error:
                    if not _is_torn(line, error):
                        raise BadInput(
                            f"{self._rows}: line {number} is damaged: {explain(error)}",
                            "mend or remove that line",
                        ) from None

    def workload_copy(self, name: str) -> Path:
        """Where the run keeps a workload's file. The name counts only in a run that varies the workload."""
        if "workload" in self.info.plan.get("vary", {}):
            return self.folder / "workloads" / f"{Path(name).name}.toml"
        return self.folder / "workload.toml"

    def workload(self, name: str = "") -> Workload | None:
        """The run's own copy of a workload, or None if that is missing or damaged. A report can do without it."""
        with suppress(OSError, ValueError, RecursionError):
            return Workload.model_validate(tomllib.loads(self.workload_copy(name).read_text(encoding="utf-8")))
        return None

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
        files.save(self.folder / "run.json", self.info)

    def append(self, *rows: Row) -> None:
        self._require_in_place()
        if self.info.imported:
            # The levels go first, so that a kill cannot leave a row with a level that the run lacks.
            widened = self.info.with_levels([*self, *rows])
            self.amend(format=FORMAT, grid=widened.grid, fixed=widened.fixed)
            self._upgraded = None
        files.append(self._rows, _batches(rows))

    def _rewrite(self, rows: Iterable[Row]) -> None:
        self._require_in_place()
        files.replace(self._rows, b"".join(map(_line, rows)))

    def mend_tail(self) -> None:
        """Make the file safe to append to. What there was of a torn line is kept in raw/."""
        tail = self._rows.read_bytes().rpartition(b"\n")[2] if self._rows.exists() else b""
        if tail:
            self.keep_raw("torn-lines.txt", tail.decode(errors="replace") + "\n")
            self._rewrite(self)

    def supersede(self, block: int) -> None:
        """Keep a block's earlier rows, but no longer as valid: its states count only when measured back to back."""
        replaced = {"valid": False, "problems": [REPLACED]}
        self._rewrite(row.model_copy(update=replaced) if row.block == block and row.valid else row for row in self)

    def keep_raw(self, name: str, text: str, *, private: bool = False) -> None:
        self._require_in_place()
        files.make_folder(self.folder / "raw")
        files.append(self.folder / "raw" / name, files.scrub(text).encode(), mode=0o600 if private else 0o644)
