"""What the traffic of a load shows: a stall, or a rate that still climbs."""

import itertools

from lab.rig.evidence import Burst, Traffic


def _under_load(burst: Burst) -> list[Traffic]:
    """Without the time in which ssh connects, or the tool sorts its figures."""
    traffic, seconds = burst.traffic, burst.outcome.reading.seconds
    begun = [sample for sample in traffic if sample.sent != traffic[0].sent]
    return [sample for sample in begun if seconds is None or sample.at_s <= begun[0].at_s + seconds]


def longest_gap_s(burst: Burst) -> float:
    """The longest time for which nothing came back. Sampling makes it at most half a second too short."""
    silences = (list(group) for _, group in itertools.groupby(_under_load(burst), lambda sample: sample.received))
    return max(burst.drain_gap_s, *(silence[-1].at_s - silence[0].at_s for silence in silences), 0)


def rates(burst: Burst, parts: int) -> list[float]:
    """Segments received per second in equal parts of the load; empty if it was too short to tell."""
    # The last sample may have been taken after the end.
    traffic = _under_load(burst)[:-1]
    if len(traffic) <= parts:
        return []
    marks = [traffic[round(part * (len(traffic) - 1) / parts)] for part in range(parts + 1)]
    return [(b.received - a.received) / (b.at_s - a.at_s) for a, b in itertools.pairwise(marks)]
