"""What is drawn, read from the figure before it becomes a file."""

import pytest
from matplotlib.legend import Legend
from matplotlib.text import Text

from lab.report.figures import canvas, curves, pictures
from lab.report.figures.view import View
from lab.report.study import Study
from tests import made_up
from tests.made_up import changed, operator_rows, operator_run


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
    assert figure.get_suptitle() == "KSM cut 8 VMs from 2,920 to 1,896 MiB"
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
def test_smt_levels_stand_side_by_side_on_one_scale_and_nothing_is_cut_off(tmp_path, figures, medium):
    rows = operator_rows(smt="on") + changed(operator_rows(smt="off"), rps=120_000)
    curves.side_by_side([Study.of(operator_run(tmp_path, rows, accel="tcg"))], medium.only("png"))
    (figure,) = figures
    assert [axes.get_title("left").split("\n")[0] for axes in figure.axes[:2]] in (
        ["SMT on", "SMT off"],
        ["SMT off", "SMT on"],
    )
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
    cut_at = figure.bbox.height - figure.bbox.width / finished.cropped_aspect
    assert boxes["caveat"].y1 - 1 <= cut_at <= boxes["key"].y0
