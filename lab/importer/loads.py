"""Keep rows apart that were measured under different loads. The analysis knows a load by `workload` and `clients`.

A row also keeps its `target` and `server` as they were read, so that a later `--append` sorts its own rows alike.
"""

import hashlib
import re
from collections.abc import Mapping, Sequence
from typing import Any

from lab.importer.row import Note, Row
from lab.results.point import Point
from lab.words import some_of

MOST_TARGET_CHARS = 60
# Under one number of users, siege's mean concurrency stays within this share; or within half a user.
SIEGE_SPREAD = 0.15
ESTIMATED = "siege's number of users is not stated; it is estimated from the concurrency that siege measured"
_URL = re.compile(r"(?:[a-z]+:)?//(?:[^/@]*@)?([^/?#]*)([^#]*).*", re.IGNORECASE | re.DOTALL)
_BARE_URL = re.compile(r"(localhost(?::\d+)?|[\w-]+(?:\.[\w-]+)+(?::\d+)?)(/.*)")
Values = Mapping[str, Any]


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:6]


def split_url(url: str) -> tuple[str, str]:
    """The server and the path."""
    match = _URL.fullmatch(url) or _BARE_URL.fullmatch(url)
    return (re.sub(r":(80)?$", "", match[1].lower()), match[2] or "/") if match else ("", url)


def described(target: str, server: str) -> dict[str, str]:
    """A run can be shared, so it holds no server's name."""
    target = re.sub(r"https?://[^/\s]*", "", target)
    if len(target) > MOST_TARGET_CHARS:
        target = f"{target[: MOST_TARGET_CHARS - 10]}...{_digest(target)}"
    found = {"target": target, "server": server and f"s{_digest(server.lower())}"}
    return {key: text for key, text in found.items() if text}


def _name_workloads(old: Sequence[Values], new: Sequence[dict[str, Any]], note: Note) -> None:
    names = {one["target"]: one["workload"] for one in reversed(old) if one.get("target")}
    targets = {one["target"] for one in (*old, *new) if one.get("target")}
    # Rows that name no URL can be compared with the others only if those all have the same.
    if len(targets) == 1:
        (only,) = targets
        if any(not one.get("target") and not one.get("workload") for one in old):
            names.setdefault(only, None)
        unnamed = [one for one in new if not one.get("target") and not one.get("workload")]
        if unnamed or names.get(only, only) is None:
            note(f"some rows do not say what was requested; they are taken to have had the others' load: {only}")
        for one in unnamed:
            one["workload"] = names.get(only, only)
    for one in new:
        if one.get("target") and not one.get("workload"):
            one["workload"] = names.get(one["target"], one["target"])


def _part_servers(old: Sequence[Values], new: Sequence[dict[str, Any]], note: Note) -> None:
    """Each arm and count may have a server of its own. A second one there is not a repeat of the first."""

    def apart(one: Values) -> str:
        return f"on server {one['server']}"

    def cell(one: Values) -> tuple[object, ...]:
        return one.get("workload"), one["vms"], one.get("label") or one["ksm"]

    old, new = [one for one in old if one.get("server")], [one for one in new if one.get("server")]
    seconds = {one["server"] for one in old if apart(one) in (one["workload"] or "")}
    first = {cell(one): one["server"] for one in reversed(old)}
    for one in new:
        if one["server"] not in seconds and first.setdefault(cell(one), one["server"]) != one["server"]:
            seconds.add(one["server"])
    for one in new:
        if one["server"] in seconds and apart(one) not in (one.get("workload") or ""):
            one["workload"] = f"{one.get('workload') or ''} {apart(one)}".strip()
    if new and len(set(first.values()) - seconds) > 1 and len({one["ksm"] for one in (*old, *new)}) > 1:
        note("the rows were measured against different servers, so a difference may be the servers' and not KSM's")


def _part_siege_loads(old: Sequence[Values], new: Sequence[dict[str, Any]], note: Note) -> None:
    """Without its banner or command line, siege tells only the mean concurrency that it reached."""

    def sieges(rows: Sequence[Any]) -> list[Any]:
        return [one for one in rows if one.get("tool") == "siege" and (one.get("concurrency") or 0) > 0]

    def users_at(mean: float) -> list[int | None]:
        near = sorted((abs(mean - at), place) for place, at in enumerate(means.values()))
        return [list(means)[place] for gap, place in near[:1] if gap <= max(0.5, SIEGE_SPREAD * mean)]

    unstated = [one for one in sieges(new) if not one.get("clients") and "verified" not in one]
    stated = [*sieges(old), *(one for one in sieges(new) if one.get("clients"))]
    means: dict[int | None, float] = {one["clients"]: one["concurrency"] for one in reversed(stated)}
    for one in sorted(unstated, key=lambda one: (bool(one["problems"]), -one["concurrency"])):
        if not users_at(one["concurrency"]):
            means.setdefault(max(1, round(one["concurrency"])), one["concurrency"])
    if not stated and len(means) == 1:
        return
    for one in unstated:
        if users := next(iter(users_at(one["concurrency"])), max(1, round(one["concurrency"]))):
            one.update(clients=users, warnings=[*one.get("warnings", ()), ESTIMATED])
    if guessed := [str(one["clients"]) for one in unstated if one.get("clients")]:
        note(f"{ESTIMATED}: {some_of(guessed)}. --concurrency states it")


def tell_apart(rows: Sequence[Row], earlier: Sequence[Point], note: Note) -> None:
    keys = ("workload", "vms", "ksm", "label", "tool", "concurrency", "clients", "target", "server")
    old, new = [{key: getattr(point, key, None) for key in keys} for point in earlier], [row.values for row in rows]
    _name_workloads(old, new, note)
    _part_servers(old, new, note)
    _part_siege_loads(old, new, note)
