"""The cache lesson as a picture."""

from pathlib import Path

from matplotlib.ticker import NullLocator, ScalarFormatter

from lab.analysis.intervals import Estimate
from lab.lessons.slides import Recording
from lab.report.figures.canvas import files_of, pen, picture
from lab.report.figures.pictures import draw_ratios
from lab.results.derived import publish


def draw(recording: Recording, folder: Path) -> Path:
    result = recording.model_dump()
    notes = [
        "The mechanism's best case, not a web server's gain. No guests; 95% intervals.",
        f"{recording.hardware}; sets of {result['set_mib']:.1f} MiB, cache of {result['cache_mib']:g} MiB.",
    ]
    with picture("cache", "Reading N working sets in turn on one core", [""], notes) as made:
        axes = made.panels[0]
        for place, key, label in ((1, "ratios", "identical sets"), (0, "control_ratios", "different sets")):
            ratios = {
                row["copies"]: Estimate(row["ratio"], result["repeats"], row["low"], row["high"]) for row in result[key]
            }
            draw_ratios(axes, ratios, label, pen(place))
        axes.set_xscale("log", base=2)
        axes.xaxis.set(major_formatter=ScalarFormatter(), minor_locator=NullLocator())
        axes.set(xticks=list(ratios), xlabel="copies (N)", ylabel="speed, merged / not", ylim=(0, None))
    return publish(folder, "chart", files_of([made]))["cache.png"]
