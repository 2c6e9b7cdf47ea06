"""A trace of requests on disk. It holds addresses only, never a guest's data.

trace.json says what was traced. lines.xz holds little-endian 32-bit numbers: for each guest in the order of trace.json,
the length of each request, then its `pages`, its `shared` and all its `requests`, as `TracedGuest` describes them.
"""

import io
import json
import lzma
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, Field

from lab import paths
from lab.errors import BadInput, BadValue
from lab.plan.files import read_text
from lab.results import files
from lab.results.stored import explain

FORMAT = 1
INFO = "trace.json"
LINES = "lines.xz"
_MISMATCH = f"{LINES} does not match {INFO}"
SHIPPED = paths.RECORDINGS / "recorded-footprint"
LINES_PER_PAGE = 64
# The guests that are traced together, and the most lines and requests of each.
GUESTS = 3
MOST_LINES = 1 << 24
MOST_REQUESTS = 200

Numbers = NDArray[np.uint32]
_Word = Annotated[str, Field(pattern=r"^[\w.+~-]{1,100}$")]


@dataclass(frozen=True)
class TracedGuest:
    # The pages of the guest's RAM that were touched, by their number in it.
    pages: Numbers
    # For each of those pages, 0 if it is the guest's own. Pages that KSM merged into one frame have the same number.
    shared: Numbers
    # For each request, its lines in the order of first touch. Line 130 is the third line of the third of `pages`.
    requests: list[Numbers]


class Source(BaseModel):
    """What was traced, and when."""

    recorded: _Word
    guest: _Word
    kernel: _Word
    workload: _Word
    qemu: _Word | None


@dataclass(frozen=True)
class Trace:
    source: Source
    # By the guests' kernel arguments.
    fleets: dict[str, list[TracedGuest]]


class _Size(BaseModel):
    requests: int = Field(ge=1, le=MOST_REQUESTS)
    pages: int = Field(ge=1, le=MOST_LINES)


_Sizes = Annotated[list[_Size], Field(min_length=GUESTS, max_length=GUESTS)]


class _Info(BaseModel):
    format: Literal[1]
    source: Source
    fleets: dict[Literal["nokaslr", ""], _Sizes] = Field(min_length=2)


def save(trace: Trace, folder: Path) -> None:
    parts = []
    sizes = {}
    for kernel_args, guests in trace.fleets.items():
        sizes[kernel_args] = [_Size(requests=len(guest.requests), pages=len(guest.pages)) for guest in guests]
        for guest in guests:
            parts += [np.array([len(lines) for lines in guest.requests]), guest.pages, guest.shared, *guest.requests]
    # Requests repeat each other, so even xz's quick search for repeats finds most of them.
    files.replace(folder / LINES, lzma.compress(np.concatenate(parts).astype("<u4").tobytes(), preset=3))
    info = _Info.model_validate({"format": FORMAT, "source": trace.source, "fleets": sizes})
    files.save(folder / INFO, info)


def _read_guest(file: io.BufferedIOBase, size: _Size) -> TracedGuest:
    def take(count: int) -> Numbers:
        content = file.read(4 * min(count, MOST_LINES))
        if len(content) != 4 * count:
            raise BadValue(_MISMATCH)
        return np.frombuffer(content, "<u4")

    lengths = take(size.requests)
    pages = take(size.pages)
    shared = take(size.pages)
    lines = take(int(lengths.sum()))
    if not lengths.all() or lines.max() >= size.pages * LINES_PER_PAGE or shared.max() > MOST_LINES:
        raise BadValue(_MISMATCH)
    return TracedGuest(pages, shared, np.split(lines, np.cumsum(lengths[:-1])))


def _read(folder: Path) -> Trace:
    values = json.loads(read_text(folder / INFO, 1 << 20))
    match values:
        case {"format": int(version)} if version > FORMAT:
            raise BadInput(f"{folder} holds a trace of format {version}, from a newer ksmlab", "upgrade ksmlab")
    info = _Info.model_validate(values)
    with lzma.open(folder / LINES) as file:
        fleets = {str(args): [_read_guest(file, size) for size in sizes] for args, sizes in info.fleets.items()}
        # This also reaches the file's checksum.
        if file.read(1):
            raise BadValue(_MISMATCH)
    return Trace(info.source, fleets)


def load(folder: Path) -> Trace:
    fix = "make one as root, with: ksmlab footprint trace --out DIR"
    if not (folder / INFO).is_file():
        raise BadInput(f"{folder} is not a trace: it has no {INFO}", fix)
    try:
        return _read(folder)
    except (ValueError, RecursionError) as error:
        cause = explain(error)
    except (lzma.LZMAError, EOFError, FileNotFoundError):
        cause = f"{LINES} is missing, cut short or changed"
    raise BadInput(f"the trace in {folder} is damaged: {cause}", f"copy it again, or {fix}")
