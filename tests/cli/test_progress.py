from types import SimpleNamespace

import pytest

from lab.cli import progress
from lab.sweep.progress import Step
from lab.words import duration


@pytest.mark.parametrize(
    ("ended_at_s", "now_s", "left_s"),
    [([], 0, 600), ([], 30, 570), ([], 300, 2700), ([30], 40, 260), ([60], 240, 960)],
    ids=["start", "on time", "first block overruns", "faster than thought", "later block overruns"],
)
def test_time_left_follows_the_hosts_pace(monkeypatch, capsys, ended_at_s, now_s, left_s):
    clock = iter([0, 0, *ended_at_s, now_s])
    monkeypatch.setattr(progress, "time", SimpleNamespace(monotonic=lambda: next(clock)))
    with progress.showing() as shown:
        shown.begin([60] * 10)
        for _ in ended_at_s:
            shown.block_done()
        shown.step(Step(1, {}, 1), "booting")
    assert f"about {duration(left_s)} left" in capsys.readouterr().err
