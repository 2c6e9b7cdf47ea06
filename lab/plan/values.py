"""The types of a plan's and a workload's keys. They accept values as people write them: `1-12`, `1, 2, 4`, `OFF`."""

import csv
import io
import re
import reprlib
import unicodedata
from collections.abc import Callable, Iterable
from enum import StrEnum
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from lab.errors import BadValue, nearest


class Accel(StrEnum):
    KVM = "kvm"
    TCG = "tcg"


class Firmware(StrEnum):
    BIOS = "bios"
    UEFI = "uefi"


class Pairing(StrEnum):
    """How a state meets its baseline: on a second pool of VMs, or on the same VMs a little later."""

    TWINS = "twins"
    TOGGLE = "toggle"


class Swap(StrEnum):
    """Where the VMs' pages may go when they exceed a RAM limit."""

    OFF = "off"
    HOST = "host"
    ZSWAP = "zswap"
    ZRAM = "zram"


MAX_GUESTS = 250


class Strict(BaseModel):
    """A table of keys: unknown keys are errors, and nothing changes after reading."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True)


def plain_key(text: str) -> str:
    """Normalise a key, which may be written with dashes as its flag is, and in any case."""
    return text.strip().lower().replace("-", "_")


def _as_word(item: str | int) -> str:
    if isinstance(item, bool):
        return "on" if item else "off"
    return str(item)


def words(value: Any) -> list[str]:
    """The items of a list, or of a string that separates them with commas."""
    items = value if isinstance(value, list | tuple) else [value]
    if not all(isinstance(item, str | int) for item in items):
        raise BadValue(f"{reprlib.repr(value)} is not a list of words or whole numbers")
    text = ",".join(map(_as_word, items))
    # A range may be written 1..4 or with an en dash, and spaces may stand round a dash or an equals sign.
    text = re.sub(r"\N{EN DASH}|\.\.+", "-", text)
    text = re.sub(r" ?([-=]) ?", r"\1", " ".join(text.split()))
    item_words = [word.strip("'\"") for word in re.split(r"[,\s]+", text.strip("[] ")) if word]
    if not item_words:
        raise BadValue("the list is empty", "give it a value, or leave it out")
    return item_words


def levels_in(value: Any) -> list[Any]:
    """Split a factor's levels. Unlike in `words`, an item may be empty or hold spaces, or commas in double quotes."""
    if not isinstance(value, str):
        return list(value) if isinstance(value, list | tuple) else [value]
    # Brackets may stand round the whole list, but may also be part of a file's name.
    text = re.sub(r"^\[([^\[\]]*)\]$", r"\1", value.strip())
    try:
        items = next(csv.reader([text], skipinitialspace=True), [])
    except csv.Error:
        raise BadValue(f"{value[:60]!r} is not a list", "separate the levels with commas, on one line") from None
    return [item.strip().strip("'") for item in items]


def counts(most: int, longest: int, *, keep_order: bool = False) -> BeforeValidator:
    """Accept counts and ranges such as 1-4,8. No count may exceed `most`, and there may be `longest` of them."""

    def parse(value: Any) -> tuple[int, ...]:
        numbers: dict[int, None] = {}
        for word in dict.fromkeys(words(value)):
            match = re.fullmatch(r"([0-9]{1,18})(?:-([0-9]{1,18}))?", word)
            if not match:
                raise BadValue(f"'{word[:40]}' is not a count or a range", "write 4, 1-12 or 1,2,4")
            low = int(match[1])
            high = int(match[2] or low)
            if low > high:
                raise BadValue(f"the range {word} runs backwards", f"write {high}-{low}")
            if low < 1 or high > most:
                raise BadValue(f"{word} is outside the limits, 1 to {most}")
            numbers |= dict.fromkeys(range(low, high + 1))
        if len(numbers) > longest:
            raise BadValue(f"{len(numbers)} values are more than the limit of {longest}")
        return tuple(numbers if keep_order else sorted(numbers))

    return BeforeValidator(parse)


def pick(word: Any, choices: Iterable[str]) -> str:
    """Match a word to one of the choices, whatever its case, or suggest the nearest."""
    spelt = unicodedata.normalize("NFKC", str(word)).strip().lower()
    if spelt not in choices:
        raise BadValue(f"'{str(word)[:40]}' is not known", nearest(spelt[:40], choices))
    return spelt


def one_of(*choices: str) -> BeforeValidator:
    return BeforeValidator(lambda word: pick(word, choices))


def some(parse: Callable[[str], str]) -> BeforeValidator:
    """Accept a list of words, each read by `parse`, and drop any that is repeated."""
    return BeforeValidator(lambda value: tuple(dict.fromkeys(map(parse, words(value)))))


def shaped(pattern: str, wanted: str) -> BeforeValidator:
    """Accept only text that matches the pattern, because it may reach a command line or a configuration file."""

    def check(value: Any) -> str:
        if isinstance(value, bool) or not isinstance(value, str | int) or not re.fullmatch(pattern, str(value)):
            raise BadValue(f"{str(value)[:60]!r} is not {wanted}")
        return str(value)

    return BeforeValidator(check)


def _refuse_switch(value: Any) -> Any:
    """Refuse true and false, which pydantic would take for 1 and 0."""
    if isinstance(value, bool):
        raise BadValue("a number is needed here, not true or false")
    return value


def _in_units(units: dict[str, float]) -> BeforeValidator:
    """Accept a number with a unit, such as 2m. `units` gives each as a multiple of the key's own unit."""

    def convert(value: Any) -> Any:
        match = re.fullmatch(r"([0-9]{1,9}(?:\.[0-9]{1,9})?) ?([a-z]+)", str(value).strip().lower())
        if not (isinstance(value, str) and match):
            return _refuse_switch(value)
        if match[2] not in units:
            raise BadValue(f"the unit '{match[2][:20]}' is not known", f"use one of {', '.join(units)}")
        return round(float(match[1]) * units[match[2]], 9)

    return BeforeValidator(convert)


_SECONDS = {"ms": 0.001, "s": 1, "sec": 1, "m": 60, "min": 60, "h": 3600}
IN_SECONDS = _in_units(_SECONDS)
IN_MINUTES = _in_units({unit: seconds / 60 for unit, seconds in _SECONDS.items()})
# All these units are powers of two, as users of QEMU and libvirt mean them.
IN_MIB = _in_units({"m": 1, "mb": 1, "mib": 1, "g": 1024, "gb": 1024, "gib": 1024})
NUMBER = BeforeValidator(_refuse_switch)
AUTO_IS_UNSET = BeforeValidator(lambda value: None if str(value).strip().lower() == "auto" else value)


def spell(value: Any) -> str:
    """Write a value as a flag takes it. A list is quoted as in CSV, so that an item may be empty or hold a comma."""
    if isinstance(value, list | tuple):
        line = io.StringIO()
        csv.writer(line, lineterminator="").writerow(map(spell, value))
        return line.getvalue()
    if isinstance(value, bool):
        return str(value).lower()
    return "" if value is None else str(value)


def spell_counts(values: Iterable[int]) -> str:
    """The reverse of `counts`: 1,2,3,4,8 becomes 1-4,8."""
    spans: list[list[int]] = []
    for value in sorted(values):
        if spans and value == spans[-1][-1] + 1:
            spans[-1].append(value)
        else:
            spans.append([value])
    return ",".join(f"{span[0]}-{span[-1]}" if len(span) > 2 else ",".join(map(str, span)) for span in spans)


FileName = Annotated[str, Field(min_length=1, max_length=4096)]
UrlPath = Annotated[str, shaped(r"/[A-Za-z0-9._~/?&=%+,:@-]{0,500}", "a URL path such as /index.html")]
Port = Annotated[int, Field(ge=1, le=65535), NUMBER]
RamMib = Annotated[int, Field(ge=96, le=65536), IN_MIB]
DataMib = Annotated[int, Field(ge=0, le=65536), IN_MIB]
FirmwareName = Annotated[str, one_of(*Firmware)]
Interface = Annotated[
    str, shaped(r"enp1s0|ens([3-9]|1[0-9]|2[0-9])|enp6s(1[89]|2[0-3])", "enp1s0, ens3 to ens29, or enp6s18 to enp6s23")
]
