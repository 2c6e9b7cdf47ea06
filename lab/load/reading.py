"""What a load tool reported, in terms that all the tools share; and several of its runs as one."""

import itertools
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

# Errors up to this share of the requests cannot move a rate by more than that, far below any verdict's margin.
TOLERATED_SHARE = 1e-4
Number = TypeVar("Number", int, float)


@dataclass
class Reading:
    tool: str
    rps: float | None = None
    complete: int | None = None
    failed: int | None = None
    non_2xx: int | None = None
    # This is set only where the tool does not count such replies as failed.
    wrong_length: int = 0
    # siege reports a measured mean as its concurrency. The number that was asked for is in `clients`.
    concurrency: int | float | None = None
    clients: int | None = None
    seconds: float | None = None
    p50_ms: float | None = None
    p90_ms: float | None = None
    p99_ms: float | None = None
    keep_alive: bool | None = None
    # These are further numbers of the output, under their names in lines.py.
    fields: dict[str, float] = field(default_factory=dict)
    # This counts the requests by latency in milliseconds, if the job asked for that and the tool can give it.
    samples: Counter[float] = field(default_factory=Counter)
    complaints: list[str] = field(default_factory=list)

    @property
    def errors(self) -> int:
        """Requests that failed, or whose reply was wrong. One request may be counted under two headings."""
        return (self.failed or 0) + (self.non_2xx or 0) + self.wrong_length

    @property
    def faults(self) -> list[str]:
        """Why the rate cannot be trusted, however few the errors."""
        faults = list(self.complaints)
        if self.rps is None and self.complete == 0:
            faults.append("no request completed")
        elif self.rps is None and self.complete and self.seconds == 0:
            # siege's clock ticks every 10 ms, and it gives no rate for a load that ends within one tick.
            faults.append(f"the load was too short for {self.tool} to time, so give it more requests")
        elif self.rps is None:
            faults.append(f"{self.tool} ended without a summary")
        elif self.complete is None or self.failed is None:
            faults.append("the summary is cut short, so errors cannot be ruled out")
        return faults

    @property
    def error_counts(self) -> list[str]:
        counts = {
            ("request failed", "requests failed"): self.failed,
            ("reply was not 2xx", "replies were not 2xx"): self.non_2xx,
            ("reply had the wrong length", "replies had the wrong length"): self.wrong_length,
        }
        return [
            f"{count} {singular if count == 1 else plural}" for (singular, plural), count in counts.items() if count
        ]

    @property
    def problems(self) -> list[str]:
        """Everything that speaks against the run. Errors do, because the tools count an error page as throughput."""
        return [*self.faults, *self.error_counts]


def is_tolerable(errors: int, requests: int) -> bool:
    return errors <= TOLERATED_SHARE * requests


def total(values: Iterable[Number | None]) -> Number | None:
    """Add the values up. The sum is unknown if any of them is."""
    parts = list(values)
    if None in parts:
        return None
    return sum(part or 0 for part in parts)


def percentile(samples: Counter[float], percent: int) -> float:
    """The least value that more than that share of the samples do not exceed, as ab reckons it."""
    values = sorted(samples)
    rank = samples.total() * percent // 100
    reached = itertools.accumulate(samples[value] for value in values)
    return next(value for value, count in zip(values, reached, strict=True) if count > rank)


def _exact_seconds(reading: Reading) -> float | None:
    """Work the length of a run out from its rate, which a tool prints with more digits than its time."""
    if reading.complete and reading.rps:
        return reading.complete / reading.rps
    return reading.seconds


def pooled(readings: Sequence[Reading]) -> Reading:
    """Join runs into one, whose rate is all replies over all time. Percentiles need every run's samples."""
    if len(readings) == 1:
        return readings[0]
    complete = total(reading.complete for reading in readings)
    seconds = total(map(_exact_seconds, readings))
    whole = Reading(
        readings[0].tool,
        rps=round(complete / seconds, 2) if complete and seconds else None,
        complete=complete,
        failed=total(reading.failed for reading in readings),
        non_2xx=total(reading.non_2xx for reading in readings),
        wrong_length=sum(reading.wrong_length for reading in readings),
        seconds=None if seconds is None else round(seconds, 3),
        complaints=list(dict.fromkeys(itertools.chain(*(reading.complaints for reading in readings)))),
    )
    if all(reading.samples for reading in readings):
        for reading in readings:
            whole.samples.update(reading.samples)
        whole.p50_ms, whole.p90_ms, whole.p99_ms = (percentile(whole.samples, percent) for percent in (50, 90, 99))
    return whole
