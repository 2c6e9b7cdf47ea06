"""Counts, lists, times and other people's names in words, the same in every layer. Runs on Python 3.9."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence


def counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def listed(items: Sequence[str]) -> str:
    """Join items as a sentence does: "a, b and c"."""
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def some_of(items: Iterable[str], most: int = 10) -> str:
    distinct = list(dict.fromkeys(items))
    return ", ".join(distinct[:most]) + (f" and {len(distinct) - most} more" if len(distinct) > most else "")


def differences(old: Mapping[str, object], new: Mapping[str, object]) -> str:
    """Say how the values of the keys that both have differ. The text is empty if none does."""
    changed = [key for key in old if key in new and old[key] != new[key]]
    return "; ".join(f"{key} was {str(old[key])[:60]} and is {str(new[key])[:60]}" for key in changed)


def duration(seconds: float) -> str:
    minutes = round(seconds / 60)
    if seconds < 10:
        return f"{seconds:.1f} s"
    if seconds < 120:
        return f"{seconds:.0f} s"
    return f"{minutes} min" if minutes < 90 else f"{minutes // 60} h {minutes % 60} min"


def flag_for(key: str) -> str:
    return f"--{key.replace('_', '-')}"


def visible(name: str) -> str:
    """On one line, with control characters spelt out, so that two names never look alike for lack of them."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in name)
