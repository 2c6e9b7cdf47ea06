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
    # Only where the tool does not count them as failed.
    wrong_length: int = 0
    # As reported: siege gives a measured mean, and the number that was asked for is then in `clients`.
    concurrency: int | float | None = None
    clients: int | None = None
    seconds: float | None = None
    p50_ms: float | None = None
    p90_ms: float | None = None
    p99_ms: float | None = None
    keep_alive: bool | None = None
    # Further numbers of the output, by the parser's names.
    fields: dict[str, float] = field(default_factory=dict)
    # How many requests took each time, in milliseconds. Only where the job asked for them and the tool has them.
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
            "requests failed": self.failed,
            "replies were not 2xx": self.non_2xx,
            "replies had the wrong length": self.wrong_length,
        }
        return [f"{count} {what}" for what, count in counts.items() if count]

    @property
    def problems(self) -> list[str]:
        """Everything against the run. Every tool counts a fast error page as throughput."""
        return [*self.faults, *self.error_counts]


def is_tolerable(errors: int, requests: int) -> bool:
    return errors <= TOLERATED_SHARE * requests


def total(values: Iterable[Number | None]) -> Number | None:
    """Unknown if any part is."""
    known = list(values)
    return None if None in known else sum(value or 0 for value in known)


def percentile(samples: Counter[float], percent: int) -> float:
    """The least value that more than that share of the samples do not exceed, as ab reckons it."""
    values, rank = sorted(samples), samples.total() * percent // 100
    reached = itertools.accumulate(samples[value] for value in values)
    return next(value for value, count in zip(values, reached, strict=True) if count > rank)


def pooled(readings: Sequence[Reading]) -> Reading:
    """All the replies over all the time. Percentiles come from the runs' samples together, or are unknown."""
    if len(readings) == 1:
        return readings[0]
    complete = total(one.complete for one in readings)
    # A tool prints its rate with more digits than its time.
    seconds = total(one.complete / one.rps if one.complete and one.rps else one.seconds for one in readings)
    whole = Reading(
        readings[0].tool,
        rps=round(complete / seconds, 2) if complete and seconds else None,
        complete=complete,
        failed=total(one.failed for one in readings),
        non_2xx=total(one.non_2xx for one in readings),
        wrong_length=sum(one.wrong_length for one in readings),
        seconds=seconds and round(seconds, 3),
        complaints=list(dict.fromkeys(complaint for one in readings for complaint in one.complaints)),
    )
    if all(one.samples for one in readings):
        for one in readings:
            whole.samples.update(one.samples)
        whole.p50_ms, whole.p90_ms, whole.p99_ms = (percentile(whole.samples, percent) for percent in (50, 90, 99))
    return whole
