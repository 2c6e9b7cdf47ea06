"""Keep rows apart that were measured under different loads. The analysis knows a load by `workload` and `clients`.

A row also keeps its `target` and `server` as they were read, so that a later `--append` sorts its own rows alike.
"""

import hashlib
import re
import unicodedata
from collections.abc import Sequence
from typing import Any

from lab.importer.row import Entry, Note
from lab.results.row import Row
from lab.words import some_of

MOST_TARGET_CHARS = 60
# Under one number of users, siege's mean concurrency stays within this share; or within half a user.
SIEGE_SPREAD = 0.15
ESTIMATED = "siege's number of users is not stated; it is estimated from the concurrency that siege measured"
_URL = re.compile(r"(?:[a-z]+:)?//(?:[^/@]*@)?([^/?#]*)([^#]*).*", re.IGNORECASE | re.DOTALL)
_BARE_URL = re.compile(r"(localhost(?::\d+)?|[\w-]+(?:\.[\w-]+)+(?::\d+)?)(/.*)")


class Values(dict[str, Any]):
    """A row's values, of which those that it does not state are None."""

    def __missing__(self, key: str) -> None:
        return None


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:6]


def split_url(url: str) -> tuple[str, str]:
    """The server and the path."""
    match = _URL.fullmatch(url) or _BARE_URL.fullmatch(url)
    if not match:
        return "", url
    return re.sub(r":(80)?$", "", match[1].lower()), match[2] or "/"


def described(target_parts: Sequence[str | None], server_parts: Sequence[str]) -> dict[str, str]:
    """Returns a row's `target` and `server`. A run can be shared, so the server is a digest and not a name."""
    values = {}
    target = re.sub(r"https?://[^/\s]*", "", unicodedata.normalize("NFC", ", ".join(filter(None, target_parts))))
    if len(target) > MOST_TARGET_CHARS:
        target = f"{target[: MOST_TARGET_CHARS - 10]}...{_digest(target)}"
    if target:
        values["target"] = target
    if any(server_parts):
        values["server"] = "s" + _digest(" ".join(filter(None, server_parts)).lower())
    return values


def _name_workloads(old: Sequence[Values], new: Sequence[Values], note: Note) -> None:
    """Names each new row's workload after what it requested, or as earlier rows with that target were named."""
    names = {row["target"]: row["workload"] for row in reversed(old) if row["target"]}
    targets = {row["target"] for row in (*old, *new) if row["target"]}
    # Rows that name no URL can be compared with the others only if those all have the same.
    if len(targets) == 1:
        (target,) = targets
        if any(not row["target"] and not row["workload"] for row in old):
            names.setdefault(target, None)
        unnamed = [row for row in new if not row["target"] and not row["workload"]]
        if unnamed or names.get(target, target) is None:
            note(f"some rows do not say what was requested; they are taken to have had the others' load: {target}")
        for row in unnamed:
            row["workload"] = names.get(target, target)
    for row in new:
        if row["target"] and not row["workload"]:
            row["workload"] = names.get(row["target"], row["target"])


def _part_servers(old: Sequence[Values], new: Sequence[Values], note: Note) -> None:
    """Gives a workload of their own to rows from a second server, since they are no repeats of the first's.

    One server for each state and count is usual, and parts nothing.
    """
    rows = [row for row in (*old, *new) if row["server"]]
    first_servers: dict[tuple[object, ...], str] = {}
    further_servers = set()
    for row in rows:
        server = row["server"]
        condition = (row["workload"], row["vms"], row["label"] or row["ksm"])
        if server in (row["workload"] or "") or first_servers.setdefault(condition, server) != server:
            further_servers.add(server)
    for row in new:
        workload = row["workload"] or ""
        if row["server"] in further_servers and row["server"] not in workload:
            row["workload"] = f"{workload} on server {row['server']}".strip()
    if len(set(first_servers.values()) - further_servers) > 1 and len({row["ksm"] for row in rows}) > 1:
        note("the rows were measured against different servers, so a difference may be the servers' and not KSM's")


def _part_siege_loads(old: Sequence[Values], new: Sequence[Values], note: Note) -> None:
    """Estimates siege's number of users, where it tells only the mean concurrency that it reached.

    Means of 7.9, 7.7 and 63.2 become 8, 8 and 63 users. If all means are alike, there is nothing to tell apart.
    """
    unstated = [row for row in new if _has_mean(row) and not row["clients"] and row["verified"] is None]
    stated = [row for row in old if _has_mean(row)] + [row for row in new if _has_mean(row) and row["clients"]]
    # The mean that each number of users reached first.
    means = {row["clients"]: row["concurrency"] for row in reversed(stated)}
    estimates = []
    for row in sorted(unstated, key=lambda row: (bool(row["problems"]), -row["concurrency"])):
        mean = row["concurrency"]
        gaps = {users: abs(mean - reached) for users, reached in means.items()}
        users = min(gaps, key=gaps.__getitem__, default=None)
        if not gaps or gaps[users] > max(0.5, SIEGE_SPREAD * mean):
            users = max(1, round(mean))
            means.setdefault(users, mean)
        if users:
            estimates.append((row, users))
    if not estimates or (not stated and len(means) == 1):
        return
    for row, users in estimates:
        row.update(clients=users, warnings=[*row.get("warnings", ()), ESTIMATED])
    note(f"{ESTIMATED}: {some_of(str(users) for _, users in estimates)}. --concurrency states it")


def _has_mean(row: Values) -> bool:
    return row["tool"] == "siege" and bool(row["concurrency"])


def tell_apart(entries: Sequence[Entry], earlier: Sequence[Row], note: Note) -> None:
    """Gives the new entries their `workload` and `clients`, in keeping with the rows that the run already has."""
    old = [Values(row) for row in earlier]
    new = [Values(entry.values) for entry in entries]
    _name_workloads(old, new, note)
    _part_servers(old, new, note)
    _part_siege_loads(old, new, note)
    for entry, values in zip(entries, new, strict=True):
        entry.values.update(values)
