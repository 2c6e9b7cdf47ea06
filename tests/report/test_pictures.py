"""What is drawn, read from the figure before it becomes a file."""

import pytest
from matplotlib.legend import Legend
from matplotlib.text import Text

from lab.report.figures import canvas, curves, pictures
from lab.report.figures.canvas import pen
from lab.report.figures.view import View, pens_of
from lab.report.kinds import several
from lab.report.study import Study
from lab.results.run import Run
from tests import made_up
from tests.experiments import experiment
from tests.made_up import changed, operator_rows, operator_run
from tests.support import ROOT, ksmlab
from tests.sweep.scripted import ScriptedRig, sweep

RECORDED = ROOT / "results/recorded-sweep"


@pytest.fixture
def figures(monkeypatch):
    drawn = []
    monkeypatch.setattr(canvas, "_render", lambda figure, *_: drawn.append(figure))
    return drawn


def view_of(run):
    study = Study.of(run)
    return View(study, study.analysis.findings, canvas.SCREEN.only("svg"))


def test_with_eight_states_marks_sit_on_their_count_and_differ_without_colour(tmp_path, figures):
    rows = operator_rows()
    rows += [row for label in "abcdef" for row in changed(rows[1::2], label=label)]
    view = view_of(operator_run(tmp_path, rows))
    for name in ("throughput", "ratio", "memory"):
        curves.alone(view, name)
        lines = [line for line in figures[-1].axes[0].lines if not line.get_label().startswith("_")]
        assert len(lines) >= 7
        assert {x for line in lines for x in line.get_xdata()} == {4, 8}
        assert len({line.get_marker() for line in lines}) == len(lines)
    legend = figures[-1].findobj(Legend)[0]
    assert {"KSM off", "KSM scanning", "a"} <= {text.get_text() for text in legend.get_texts()}
    assert legend.get_window_extent().width < figures[-1].bbox.width


def test_the_bars_show_the_difference_in_ram_and_the_chosen_rate(tmp_path, figures):
    finished = pictures.across_settings(view_of(made_up.rates_run(tmp_path)))
    drawn = {picture.name: figure.axes for picture, figure in zip(finished, figures, strict=True)}
    assert [text.get_text() for text in drawn["saving"][0].texts][:2] == ["1,024 (35%)", "1,000 (34%)"]
    assert [text.get_text() for text in drawn["trade"][1].texts] == ["5.0 s", "20 s", "70 s", "not in 10 min"]
    assert [bar.get_label() == "chosen" for bar in drawn["trade"][0].containers] == [False, True, False, False]


def slide(*runs, **options):
    return curves.side_by_side([Study.of(run) for run in runs], canvas.SLIDE.only("png"), **options)


def test_a_slide_has_the_finding_as_its_title_and_the_baseline_shows_under_an_equal_line(tmp_path, figures):
    slide(operator_run(tmp_path, operator_rows(speed=1, noise=0)))
    (figure,) = figures
    texts = " ".join(text.get_text() for text in figures[0].findobj(Text))
    assert tuple(figure.bbox.size) == (1920, 1080)
    assert figure.get_suptitle() == "With KSM, 8 VMs and the balancer used 1,896 MiB instead of 2,920"
    assert "The same to within 2%" in texts
    assert "Bands: 95% intervals" in texts
    assert [axes.get_title("left") for axes in figure.axes] == [
        "Throughput",
        "Memory",
    ]
    below, above = figure.axes[0].lines
    assert list(below.get_ydata()) == list(above.get_ydata())
    assert below.get_linewidth() > 2 * above.get_linewidth()


@pytest.mark.parametrize("medium", [canvas.SLIDE, canvas.COLUMN], ids=["slide", "column"])
def test_settings_stand_side_by_side_on_one_scale_and_nothing_is_cut_off(tmp_path, figures, medium):
    rows = operator_rows(vcpus=1) + changed(operator_rows(vcpus=2), rps=120_000)
    curves.side_by_side([Study.of(operator_run(tmp_path, rows, accel="tcg"))], medium.only("png"))
    (figure,) = figures
    assert [axes.get_title("left").split("\n")[0] for axes in figure.axes[:2]] == ["vCPUs 1", "vCPUs 2"]
    assert figure.axes[0].get_ylim() == figure.axes[1].get_ylim()
    drawn = figure.get_tightbbox()
    assert min(drawn.x0, drawn.y0) >= 0
    assert drawn.x1 <= medium.inches
    assert drawn.y1 <= figure.get_figheight()


def test_changes_without_an_interval_do_not_look_like_a_finding(tmp_path, figures):
    curves.alone(view_of(made_up.run(tmp_path, made_up.curve_rows(repeats=2))), "ratio")
    line = figures[0].axes[0].lines[0]
    assert line.get_linestyle() == "None"
    assert "too few repeats" in line.get_label()


@pytest.mark.parametrize("medium", [canvas.SLIDE, canvas.COLUMN, canvas.SCREEN], ids=["slide", "column", "screen"])
def test_the_words_the_legend_and_the_panel_stand_below_each_other(figures, medium):
    words = canvas.Words("title " * 20, "subtitle " * 20, "key " * 40, ["caveat " * 30])
    with canvas.picture("any", words, ["panel"], medium.only("png")) as finished:
        finished.panels[0].plot([1, 2], label="line")
    (figure,) = figures
    boxes = {text.get_text().split()[0]: text.get_window_extent() for text in figure.findobj(Text) if text.get_text()}
    stack = [
        boxes["title"],
        boxes["subtitle"],
        figure.findobj(Legend)[0].get_window_extent(),
        figure.axes[0].get_tightbbox(),
        boxes["key"],
        boxes["caveat"],
    ]
    edges = [figure.bbox.height, *(edge for box in stack for edge in (box.y1, box.y0)), 0]
    assert edges == sorted(edges, reverse=True)
    assert max(box.x1 for box in stack) <= figure.bbox.width


def texts_of(figure):
    return " ".join(text.get_text().replace("\n", " ") for text in figure.findobj(Text))


@pytest.mark.parametrize("medium", [canvas.SCREEN, canvas.PAPER], ids=["screen", "paper"])
def test_every_picture_names_its_conditions(figures, medium):
    study = Study.of(Run.open(RECORDED))
    pictures.by_setting(View(study, study.lead_first, medium.only("svg")))
    curves.side_by_side([study], canvas.SLIDE.only("svg"))
    conditions = "AMD EPYC, 32 MiB cache, emulated, Debian bookworm, static workload, ab, 8 clients"
    assert [conditions in texts_of(figure) for figure in figures] == [True] * 7


def test_runs_under_different_conditions_each_name_their_own(tmp_path, figures):
    slide(operator_run(tmp_path / "a", host={"cpu": "Xeon"}), operator_run(tmp_path / "b", accel="tcg"))
    assert "a: Xeon, KVM b: emulated" in texts_of(figures[0])


def test_hyperthreading_is_four_lines_with_a_colour_for_ksm_and_a_dash_for_its_level(tmp_path, figures):
    rig = ScriptedRig(lambda rig, pool: (1300 if rig.smt == "on" else 1000) + 100 * rig.shares(pool))
    sweep(tmp_path, experiment("curve", vms="1,2", repeats=1, smt="on,off"), rig)
    slide(Run.open(tmp_path), names=["throughput"])
    (axes,) = figures[0].axes
    drawn = {
        line.get_label(): (round(line.get_ydata()[0], -1), line.get_color(), line.is_dashed()) for line in axes.lines
    }
    assert drawn == {
        "KSM off, hyperthreading on": (1300, "#a8a8a8", False),
        "KSM on, hyperthreading on": (1400, "#0072B2", False),
        "KSM off, hyperthreading off": (1000, "#a8a8a8", True),
        "KSM on, hyperthreading off": (1100, "#0072B2", True),
    }


def test_the_density_slide_has_a_colour_for_ksm_a_dash_for_swap_and_the_counts_after_a_burst(figures):
    several.slide([Study.of(Run.open(ROOT / "results/recorded-density"))], canvas.SLIDE.only("svg"))
    lines, legends = figures[0].axes[0].get_legend_handles_labels()
    drawn = {legend: (line.get_color(), line.is_dashed()) for line, legend in zip(lines, legends, strict=True)}
    assert drawn == {
        "KSM off: 4 fit": ("#a8a8a8", False),
        "KSM scanning: 7 fit, 6 after a burst": ("#D55E00", False),
        "KSM off + swap: 10 fit": ("#a8a8a8", True),
        "KSM scanning + swap: 11 fit, 6 after a burst": ("#D55E00", True),
    }


@pytest.fixture
def short_and_long(tmp_path):
    runs = [operator_run(tmp_path / str(most), operator_rows(counts=(2, 4, most))) for most in (6, 12)]
    return [Study.of(run) for run in runs]


def test_two_runs_are_drawn_at_the_counts_that_both_have(short_and_long, figures):
    several.picture(short_and_long, canvas.SLIDE.only("svg"))
    lines = [line for axes in figures[0].axes for line in axes.lines if not line.get_label().startswith("_")]
    assert {tuple(line.get_xdata()) for line in lines} == {(2, 4)}


def test_two_runs_are_titled_at_the_largest_count_that_both_have(short_and_long, figures):
    assert curves.side_by_side(short_and_long, canvas.SLIDE.only("svg")).title == "With 4 VMs, KSM saved 33% of the RAM"


def test_savings_at_different_counts_are_not_set_against_each_other(tmp_path, figures):
    runs = [operator_run(tmp_path / str(vms), operator_rows(counts=[vms])) for vms in (4, 12)]
    assert slide(*runs).title == "Throughput and memory against the number of VMs"


@pytest.mark.parametrize(
    ("name", "absent"), [("throughput", "MiB"), ("memory", "slower"), ("latency", "MiB"), ("latency", "slower")]
)
@pytest.mark.parametrize("vcpus", [[1], [1, 2]], ids=["one setting", "two settings"])
def test_the_words_are_about_what_is_drawn(tmp_path, figures, name, absent, vcpus):
    rows = [row for level in vcpus for row in operator_rows(speed=0.9, vcpus=level)]
    slide(operator_run(tmp_path, rows), names=[name])
    assert absent not in texts_of(figures[0])


def test_a_wide_band_is_drawn_whole(tmp_path, figures):
    curves.alone(view_of(made_up.run(tmp_path, made_up.curve_rows(repeats=3, noise=0.6))), "throughput")
    (axes,) = figures[0].axes
    assert max(band.get_paths()[0].vertices[:, 1].max() for band in axes.collections) < axes.get_ylim()[1]


def test_a_grids_stricter_interval_is_labelled(tmp_path, figures):
    slide(made_up.grid_run(tmp_path))
    assert "98.8% intervals" in texts_of(figures[0])


def test_a_ramp_names_the_setting_under_which_it_was_timed(tmp_path, figures):
    view = view_of(operator_run(tmp_path, operator_rows(vcpus=1) + operator_rows(vcpus=2)))
    assert pictures.across_settings(view)[-1].title == "How fast the saving arrives, with vCPUs 1"


def test_plot_says_which_states_and_letters_it_cannot_draw(tmp_path):
    rows = operator_rows()
    operator_run(tmp_path, rows + [row for label in "abcdefg" for row in changed(rows[1::2], label=label)])
    warnings = ksmlab("plot", tmp_path, "--out", tmp_path / "a.png", "--title", "メモリ").stderr
    assert "choose them with --ksm" in warnings
    assert "end --out in .svg" in warnings


def test_a_state_keeps_its_pen_and_own_labels_take_those_that_are_left():
    pens = pens_of(["off", "again", "scanning", "more"])
    assert pens == {"off": pen(0), "again": pen(1), "scanning": pen(2), "more": pen(3)}
