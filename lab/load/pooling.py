"""Several runs of a load tool as one."""

import itertools
from collections import Counter
from collections.abc import Iterable, Sequence

from lab.load.reading import Reading


def total(values: Iterable[float | None]) -> float | None:
    """Unknown if any part is."""
    known = list(values)
    return None if None in known else sum(value or 0 for value in known)


def _count(values: Iterable[int | None]) -> int | None:
    return None if (found := total(values)) is None else int(found)


def percentile(samples: Counter[float], percent: int) -> float:
    """The least value that more than that share of the samples do not exceed, as ab reckons it."""
    values, rank = sorted(samples), samples.total() * percent // 100
    reached = itertools.accumulate(samples[value] for value in values)
    return next(value for value, count in zip(values, reached, strict=True) if count > rank)


def pooled(readings: Sequence[Reading]) -> Reading:
    """All the replies over all the time. Percentiles come from the runs' samples together, or are unknown."""
    if len(readings) == 1:
        return readings[0]
    complete = _count(one.complete for one in readings)
    # A tool prints its rate with more digits than its time.
    seconds = total(one.complete / one.rps if one.complete and one.rps else one.seconds for one in readings)
    whole = Reading(
        readings[0].tool,
        rps=round(complete / seconds, 2) if complete and seconds else None,
        complete=complete,
        failed=_count(one.failed for one in readings),
        non_2xx=_count(one.non_2xx for one in readings),
        wrong_length=sum(one.wrong_length for one in readings),
        seconds=seconds and round(seconds, 3),
        complaints=list(dict.fromkeys(complaint for one in readings for complaint in one.complaints)),
    )
    if all(one.samples for one in readings):
        for one in readings:
            whole.samples.update(one.samples)
        whole.p50_ms, whole.p90_ms, whole.p99_ms = (percentile(whole.samples, percent) for percent in (50, 90, 99))
    return whole
