"""What is drawn, read from the figure before it becomes a file."""

import pytest

from lab.report.figures import canvas, pictures
from lab.report.figures.canvas import View
from lab.report.study import Study
from tests import made_up
from tests.made_up import changed, operator_points, operator_run


@pytest.fixture
def figures(monkeypatch):
    drawn = []
    monkeypatch.setattr(canvas, "_render", lambda figure, *_: drawn.append(figure))
    return drawn


def view_of(run):
    return View(study := Study.of(run), study.analysis.findings, canvas.INLINE)


def test_with_eight_arms_points_sit_on_their_count_and_differ_without_colour(tmp_path, figures):
    rows = operator_points()
    rows += [row for label in "abcdef" for row in changed(rows[1::2], label=label)]
    view = view_of(operator_run(tmp_path, rows))
    for draw in (pictures.throughput, pictures.ratio, pictures.memory):
        draw(view)
        lines = [line for line in figures[-1].axes[0].lines if not line.get_label().startswith("_")]
        assert len(lines) >= 7 and {x for line in lines for x in line.get_xdata()} == {4, 8}
        assert len({line.get_marker() for line in lines}) == len(lines)
    legend = figures[-1].subfigs[0].legends[0]
    assert {"KSM off", "a: merged, scanner running"} <= {text.get_text() for text in legend.get_texts()}
    assert legend.get_window_extent().width < figures[-1].bbox.width


def test_the_bars_show_the_difference_in_ram_and_the_chosen_rate(tmp_path, figures):
    made = pictures.across_settings(view_of(made_up.rates_run(tmp_path)))
    drawn = {one.name: figure.axes for one, figure in zip(made, figures, strict=True)}
    assert [text.get_text() for text in drawn["saving"][0].texts][:2] == ["1,024 (35%)", "1,000 (34%)"]
    assert [text.get_text() for text in drawn["trade"][1].texts] == ["5.0 s", "20 s", "70 s", "not in 10 min"]
    assert [bar.get_label() == "chosen" for bar in drawn["trade"][0].containers] == [False, True, False, False]
