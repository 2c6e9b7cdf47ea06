from collections import Counter

from lab.load.reading import Reading, pooled
from lab.load.tools import TOOLS, LoadSpec


def reading(complete, seconds, samples=()):
    return Reading("ab", complete / seconds, complete, 0, 0, seconds=seconds, p99_ms=1, samples=Counter(dict(samples)))


def test_the_rate_is_all_replies_over_all_the_time():
    assert pooled([reading(100, 1), reading(100, 4)]).rps == 40


def test_percentiles_come_from_the_samples_together_or_are_unknown():
    fast = reading(990, 1, {2.0: 990})
    slow = reading(20, 1, {50.0: 20})
    whole = pooled([fast, slow])
    assert (whole.p50_ms, whole.p90_ms, whole.p99_ms) == (2, 2, 50)
    assert pooled([fast, reading(20, 1)]).p99_ms is None


def test_abs_samples_take_their_fractions_from_its_percentiles_and_stay_within_their_millisecond():
    latencies = [0.2 + rank / 1000 for rank in range(999)] + [400]
    output = "Concurrency Level: 8\nComplete requests: 1000\nFailed requests: 0\nRequests per second: 10.00 [#/sec]\n"
    output += "".join(f"{percent},{latencies[min(999, 10 * percent)]:.3f}\n" for percent in range(101))
    listing = "".join(f"Sat Dec 26 10:00:00 2026\t1798279200\t0\t0\t{round(ms)}\t0\n" for ms in latencies)
    samples = sorted(TOOLS["ab"].read(LoadSpec("", 8), 0, output, listing).samples.elements())
    assert samples[:990] == [round(ms, 3) for ms in latencies[:990]]
    assert all(abs(sample - latency) <= 1 for sample, latency in zip(samples, latencies, strict=True))


def test_a_percentile_that_ab_read_from_beyond_its_last_request_is_the_longest_request():
    output = "Concurrency Level: 8\nComplete requests: 40\nFailed requests: 0\nRequests per second: 10.00 [#/sec]\n"
    output += "".join(f"{percent},{0 if percent == 99 else 100 + percent:.3f}\n" for percent in range(101))
    result = TOOLS["ab"].read(LoadSpec("", 8), 0, output)
    assert (result.p90_ms, result.p99_ms) == (190, 200)
