"""Small random traces."""

import numpy as np

from lab.results.trace import Source, Trace, TracedGuest

SOURCE = Source(recorded="2020-01-01", guest="debian", kernel="6.1.0", workload="static", qemu="7.2")


def numbers(values):
    return np.array(values, np.uint32)


def random_guest(draw, pages=40, requests=60, lines=150):
    """Half of its pages are shared, some of them with each other. A few of its lines are far hotter than the rest."""
    shared = draw.integers(1, pages, pages) * draw.integers(2, size=pages)
    weights = draw.pareto(1, pages * 64)
    touches = [
        draw.choice(pages * 64, draw.integers(1, lines), replace=False, p=weights / weights.sum())
        for _ in range(requests)
    ]
    return TracedGuest(numbers(range(100, 100 + pages)), numbers(shared), list(map(numbers, touches)))


def looping_guest(own_pages, shared_pages):
    """Its every request reads all of its pages."""
    pages = own_pages + shared_pages
    shared = [0] * own_pages + list(range(1, shared_pages + 1))
    return TracedGuest(numbers(range(pages)), numbers(shared), [numbers(range(pages * 64))] * 5)


def trace_of(guests):
    return Trace(SOURCE, {"nokaslr": guests, "": guests})


def random_trace(seed=0):
    draw = np.random.default_rng(seed)
    return trace_of([random_guest(draw) for _ in range(3)])
