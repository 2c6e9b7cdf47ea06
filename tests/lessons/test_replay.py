import json
import re
import shlex

import pytest

from lab import paths
from lab.cli import lesson, screen
from lab.errors import BadInput
from lab.lessons import cache_slides, fleet, real_vms, recordings
from lab.lessons.cache_slides import CacheFigures
from lab.lessons.dashboard import Frame, debrief, slide_of
from lab.lessons.fleet import MOST_VMS
from lab.lessons.slides import Slide
from lab.plan.states import State
from tests.support import COMMAND, terminal, until


def fits(slide, banner="RECORDING"):
    lines = [line for line, _ in screen.layout(slide, banner)]
    return len(lines) + 1 <= 24 and max(map(len, lines)) <= 80


@pytest.mark.parametrize("name", ["pages", "timing", "cache", "fleet"])
def test_a_recording_is_marked_as_one_asks_first_names_no_dead_keys_and_fits_80x24(name, capsys):
    slides = recordings.load(name, None).slides
    assert slides[0].predict
    assert all(map(fits, slides))
    getattr(lesson, name)(replay=True)
    shown = capsys.readouterr().out
    assert shown.startswith("RECORDING")
    assert not re.search("keys:|[Pp]ress", shown)
    getattr(lesson, name)(replay=True, as_json=True)
    assert json.loads(capsys.readouterr().out)["replay"] is True


@pytest.mark.parametrize("state", [State.OFF, State.MERGED, State.SCANNING])
def test_the_fullest_dashboard_fits_and_names_keys_only_while_they_are_read(state):
    guests = [{"name": "balancer", "resident_mib": 256, "pss_mib": 10, "share": 1, "qemu_mib": 60}] * (MOST_VMS + 1)
    frame = Frame(arm=state, status="No more.", rps=123456, saved_mib=2000, ksmd_cpu_percent=100, guests=guests)
    live = slide_of(frame, "t", has_keys=True)
    assert fits(live, "")
    assert "keys:" in live.picture[-1]
    assert "press" in live.predict
    busy = slide_of(frame.model_copy(update={"arm": "changing", "status": "booting"}), "t", has_keys=True)
    assert not re.search("keys:|press", str([busy, slide_of(frame, "t", has_keys=False)]))


def test_the_fleets_replay_waits_before_each_step_and_at_its_end(monkeypatch):
    shown = []
    waited = []

    class Display:
        def update(self, group, refresh):
            shown.append(" ".join(line.plain for line in group.renderables))

    monkeypatch.setattr(screen, "read_key", lambda timeout_s: waited.append(shown[-1]) if timeout_s is None else None)
    screen.Screen("", Display()).replay(recordings.load("fleet", None).slides)
    assert [re.search(r"KSM (\w+) +in use.*(next, [^.]+)", text).groups() for text in waited[1:-1]] == [
        ("off", "next, KSM merges"),
        ("on", "next, a VM is added"),
        ("on", "next, the VMs write"),
        ("on", "next, ksmd is left running"),
        ("scanning", "next, a VM is removed"),
        ("scanning", "next, KSM is turned off"),
    ]
    assert "What you saw" in waited[-1]
    assert "The end" in waited[-1]


def test_the_tour_asks_before_each_step_what_the_shipped_recording_asks(monkeypatch):
    monkeypatch.setattr(fleet, "TOUR_PAUSE_S", 0)
    recording = recordings.load("fleet", None)
    happened = []
    room = fleet.Classroom(None, None, happened.append, "t", has_keys=False, frames=[Frame(**recording.frames[0])])
    for key in room.tour():
        happened.append(key)
    asked = [slide.predict for slide in recording.slides[1:] if slide.predict]
    assert "".join(happened[1::2]) == "m+ws-o"
    assert [(slide.predict, slide.seconds) for slide in happened[:-1:2]] == [(question, None) for question in asked]


def test_left_shows_the_slide_before_and_never_the_answer(monkeypatch):
    shown = []
    keys = iter([screen.BACK, " ", screen.BACK, " ", " ", "q"])

    class Display:
        def update(self, group, refresh):
            shown.append(group.renderables[0].plain)

    monkeypatch.setattr(screen, "read_key", lambda _: next(keys))
    screen.Screen("", Display()).replay([Slide(title=title) for title in "abc"])
    assert "".join(shown) == "aababc"


def test_the_debrief_counts_what_the_fleet_grew_by_and_not_a_mean_share(snapshot):
    def frame(*used_mib):
        guests = [{"name": "web", "resident_mib": 100, "pss_mib": mib, "share": 0, "qemu_mib": 60} for mib in used_mib]
        return Frame(arm="merged", status="", rps=1, saved_mib=80, ksmd_cpu_percent=0, guests=guests)

    assert debrief([frame(60, 60), frame(47, 47, 47)]).text == snapshot


def test_the_shipped_fleet_recording_ends_on_the_words_that_its_frames_give():
    recording = recordings.load("fleet", None)
    assert recording.slides[-1] == debrief([Frame(**frame) for frame in recording.frames])


@pytest.mark.system
def test_the_last_screen_stays_on_the_terminal(tmp_path):
    with terminal(tmp_path, f"{shlex.join(COMMAND)} lesson fleet --replay") as (shown, press):
        until(lambda: "Predict" in shown(), 60)
        until(lambda: press("x") and "status=0" in shown(), 60)
        assert "What you saw" in shown()


def figures(identical, different=(1, 1, 1)):
    def rows(ratios):
        return [
            {"copies": copies, "ratio": ratio, "low": ratio / 1.03, "high": ratio * 1.03}
            for copies, ratio in zip((1, 2, 4), ratios, strict=True)
        ]

    return CacheFigures(set_mib=10, cache_mib=32, repeats=8, ratios=rows(identical), control_ratios=rows(different))


@pytest.mark.parametrize(
    ("measured", "controls_hold"),
    [
        pytest.param(figures((1, 1, 3)), True, id="a gain once the sets overflow"),
        pytest.param(figures((1, 2, 3)), True, id="a gain while they should fit"),
        pytest.param(figures((1, 1.01, 0.8)), True, id="no gain"),
        pytest.param(figures((1, 0.8, 2)), True, id="a loss and a gain"),
        pytest.param(figures((3, 1, 2)), False, id="a gain with one copy"),
        pytest.param(figures((1, 1, 2), (1, 1.08, 1)), True, id="a control a little off"),
        pytest.param(figures((1, 1, 2), (1, 1, 0.7)), False, id="a control far off"),
    ],
)
def test_the_cache_lesson_says_what_its_figures_show(measured, controls_hold, snapshot):
    slides = cache_slides.identical_sets(measured.ratios, 10, 32), cache_slides.different_sets(measured)
    assert "\n".join(slide.text for slide in slides) == snapshot
    assert cache_slides.controls_hold(measured) == controls_hold


def test_the_shipped_cache_recording_holds_the_words_that_its_figures_give():
    recording = recordings.load("cache", None)
    slides = recording.slides
    shown = CacheFigures.model_validate(recording.model_dump())
    assert cache_slides.identical_sets(shown.ratios, shown.set_mib, shown.cache_mib) in slides
    assert cache_slides.different_sets(shown) in slides


def test_the_shipped_cache_recording_ends_on_the_shipped_trace():
    assert recordings.load("cache", None).slides[-1] == real_vms.slide()


@pytest.mark.parametrize(
    ("name", "change", "cause"),
    [
        ("cache", {"set_mib": "10"}, "set_mib"),
        ("cache", {"ratios": []}, "ratios"),
        ("cache", {"hardware": "\ud800"}, "column"),
        ("pages", {"slides": []}, "slides"),
        ("pages", {"format": 2}, "newer"),
        ("pages", {"lesson": "cache"}, "its lesson"),
    ],
    ids=range(6),
)
def test_a_damaged_recording_is_refused_before_it_plays(tmp_path, name, change, cause):
    values = json.loads((paths.RECORDINGS / "recorded-lessons" / f"{name}.json").read_text())
    (tmp_path / "r.json").write_text(json.dumps(values | change))
    with pytest.raises(BadInput, match=f"not a recording of this lesson: .*{cause}"):
        recordings.load(name, tmp_path / "r.json")
