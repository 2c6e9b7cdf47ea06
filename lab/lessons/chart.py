"""The cache lesson as a picture."""

from pathlib import Path

from matplotlib.ticker import NullLocator, ScalarFormatter

from lab.lessons.slides import Recording
from lab.report.figures.canvas import SCREEN, Words, files_of, pen, picture
from lab.results.derived import publish


def draw(recording: Recording, folder: Path) -> Path:
    result = recording.model_dump()
    notes = [
        "The mechanism's best case, not a web server's gain. No VMs; 95% intervals.",
        f"{recording.hardware}; sets of {result['set_mib']:.1f} MiB, cache of {result['cache_mib']:g} MiB.",
    ]
    with picture("cache", Words("Reading N working sets on one core", caveats=notes), [""], SCREEN) as made:
        axes = made.panels[0]
        for place, key, label in ((0, "control_ratios", "different sets"), (1, "ratios", "identical sets")):
            rows = result[key]
            copies = [row["copies"] for row in rows]
            axes.plot(copies, [row["ratio"] for row in rows], label=label, **pen(place))
            axes.vlines(copies, [row["low"] for row in rows], [row["high"] for row in rows], color=pen(place)["color"])
        axes.set_xscale("log", base=2)
        axes.xaxis.set(major_formatter=ScalarFormatter(), minor_locator=NullLocator())
        axes.set(xticks=copies, xlabel="copies (N)", ylabel="speed, merged / not", ylim=(0, None))
    return publish(folder, "chart", files_of([made]))["cache.png"]
