"""Whether more repeats would settle an open question, and how long they would take."""

import itertools
import statistics
from datetime import datetime

from lab.analysis.intervals import MOST_REPEATS
from lab.report.study import Study
from lab.results.info import FORMAT
from lab.words import duration

# More repeats are advised only up to these limits. The one on repeats also holds where their time is not known.
WORTH_SECONDS = 3 * 3600
WORTH_REPEATS = 100


def _repeat_s(study: Study) -> float | None:
    """How long a repeat took, boots included. The median leaves out the pause before a resume."""
    ends = {row.repeat: row.time or "" for row in study.rows}
    try:
        times = [datetime.fromisoformat(time).timestamp() for time in (study.run.info.started, *ends.values())]
    except ValueError:
        return None
    return statistics.median_low(later - earlier for earlier, later in itertools.pairwise(times))


def how_to_settle(study: Study, repeats: int, resume: str = "sweep --resume") -> str:
    """Advise that many repeats in all, or a remedy for the noise if they would take too long."""
    info = study.run.info
    if info.finished is False:
        return f"Run it to its end: {resume}"
    repeat_s = None if info.imported else _repeat_s(study)
    seconds = (repeats - study.repeats) * (repeat_s or 0)
    time = f" ({duration(seconds)} more)" if seconds > 0 else ""
    needed = f"{'over' if repeats == MOST_REPEATS else 'about'} {repeats:,} repeats{time}"
    if repeats > WORTH_REPEATS or seconds > WORTH_SECONDS:
        return f"Use a quieter host, or fewer counts in --vms: here it would take {needed}."
    if info.imported or info.format < FORMAT:
        return f"Measure it anew, with about {repeats} repeats."
    return f"Run it longer{time}: {resume} --repeats {repeats}"
