"""Bring a run of an older format up to today's as it is loaded, so that no reader needs to know the formats."""

from lab.plan.values import Pairing
from lab.plan.workload import Workload
from lab.results.info import RunInfo
from lab.results.row import FailedIn, Row, smt_problem


def upgrade(info: RunInfo, rows: list[Row], workload: Workload | None) -> tuple[RunInfo, list[Row]]:
    """Returns the run as today's format has it. `info.format` stays, since it tells by which method it was measured."""
    if info.imported:
        return info.with_levels(rows), rows

    # Format 1 had one pairing, and always merged the balancer. Neither was stored.
    if info.format == 1:
        info.plan["pairing"] = Pairing.TOGGLE.value
        rows = [row.model_copy(update={"pairing": Pairing.TOGGLE, "balancer_merged": True}) for row in rows]

    # Up to format 3 a row stored the hyperthreading that was seen, or null if its VMs did not boot. The planned level
    # is the first that was seen: in the run or, where the plan varies it, on that fleet, for whose boot it was set.
    planned = info.plan.get("smt") or []
    is_varied = len(planned) > 1
    # The key is the fleet's boot, or None for the whole run.
    first_seen: dict[int | None, str] = {}
    for row in rows:
        if row.smt:
            first_seen.setdefault(row.boot if is_varied else None, row.smt)
    if len(planned) == 1:
        first_seen[None] = planned[0]
    if not planned:
        info.host.setdefault("smt", first_seen.get(None))
    rows = [_held_to(row, first_seen.get(row.boot if is_varied else None)) for row in rows]

    info = info.with_levels(rows)
    # Format 1 did not describe its fleets.
    if workload and not info.fleets:
        info.fixed.setdefault("memory", workload.memory)
    return info, rows


def _held_to(row: Row, planned_smt: str | None) -> Row:
    """The row under its planned level of hyperthreading, and invalid if another was seen."""
    if row.smt == planned_smt:
        return row
    changes: dict[str, object] = {"smt": planned_smt}
    if row.smt and row.valid:
        changes |= {"valid": False, "problems": [smt_problem(row.smt, planned_smt)], "failed_in": FailedIn.SHARED}
        changes |= {"fits": None, "failed_by": None}
    return row.model_copy(update=changes)
