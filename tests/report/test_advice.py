"""The advice: its rules, its figures, and the files with its settings."""

import shutil
import subprocess

import pytest

from lab.report.as_json import document
from lab.report.study import Study
from lab.results.run import Run
from tests import made_up
from tests.made_up import changed, operator_rows, operator_run, ramp
from tests.report.said import answer, settings_files, summary
from tests.support import ROOT


@pytest.fixture
def study(tmp_path_factory):
    return lambda *data, **info: Study.of(operator_run(tmp_path_factory.mktemp("run"), *data, **info))


def advice(study):
    return document(study)["advice"]


def scanning(row):
    return row.ksm == "scanning"


def test_a_good_run_gets_a_yes_with_its_figures(study):
    advised = advice(study(None, [ramp(20)]))
    assert (advised["enable"], advised["seconds_to_90_percent"], advised["ksmd_cpu_percent"]) == ("yes", 20, 25)
    assert advised["speed"]["estimate"] == pytest.approx(0.98, abs=0.005)
    # One more VM costs 340 MiB, or 212 and a reserve of its 50 unused MiB; or 440 once it is full.
    # The host keeps 1 GiB and a twentieth of its RAM.
    room = 32_768 - 2662 - 200
    host = {"host_mib": 32_768, "host_reserve_mib": 2662}
    assert advised["fits"] == {"off": room // 340, "ksm": room // 262, "full": room // 440, "measured": False, **host}
    assert advised["reserve_mib"] == pytest.approx(50 * advised["fits"]["ksm"])


def test_at_least_a_quarter_of_the_saving_is_reserved(study):
    advised = advice(study(operator_rows(shared=102, zeros=0, released=0)))
    assert advised["reserve_mib"] == pytest.approx(25 * advised["fits"]["ksm"])


LITTLE = {"shared": 20, "zeros": 5, "released": 0}
FAILED = changed([row for row in operator_rows() if scanning(row)] * 2, valid=False)
SPREAD = [
    *changed(operator_rows(repeats=1, shared=15, released=0), repeat=1),
    *changed(operator_rows(repeats=1, shared=30, released=0), repeat=2),
    *changed(operator_rows(repeats=1, shared=45, released=0), repeat=3),
]
CASES = {
    "saves_little": ("no", operator_rows(**LITTLE), {}),
    "slows": ("no", operator_rows(speed=0.8, p99_ms=20), {}),
    "speed_unclear": ("unsure", operator_rows(noise=0.2, p99_ms=20), {}),
    "latency_unclear": (
        "unsure",
        changed(operator_rows(), lambda row: scanning(row) and row.repeat == 1, p99_ms=90),
        {},
    ),
    "untimed": ("unsure", operator_rows(), {"ramps": []}),
    "saving_unclear": ("unsure", SPREAD, {}),
    "few_repeats": ("unsure", operator_rows(repeats=1, speed=0.5, **LITTLE), {}),
    "emulated": ("unsure", operator_rows(speed=0.5), {"accel": "tcg"}),
    "retries": ("unsure", operator_rows(speed=0.8, p99_ms=20) + FAILED, {}),
    "bottleneck": ("unsure", operator_rows(bottleneck="balancer"), {}),
    "latency": ("unsure", changed(operator_rows(), scanning, p99_ms=30), {}),
    "untouched": ("unsure", operator_rows(), {"plan": {"memory": 4096}}),
    "no_huge_pages": ("unsure", operator_rows(huge_pages=False), {}),
    "not_held": ("unsure", operator_rows(), {"ramps": [ramp(None)]}),
    "imported": ("unsure", operator_rows(), {"imported": True}),
    "no_memory": ("unsure", operator_rows(pss_mib=None, guest_ram_mib=None), {}),
    "no_comparison": ("unsure", operator_rows()[1::2], {}),
}


@pytest.mark.parametrize("reason", CASES)
def test_each_reason_alone_keeps_it_from_yes(study, reason):
    enable, rows, info = CASES[reason]
    studied = study(rows, **info)
    advised = advice(studied)
    assert advised["enable"] == enable
    assert set(advised["reason_codes"]) - {"saves", "keeps_speed"} == {reason}
    assert advised["reasons"][0] in dict(summary(studied))["Turn KSM on"]


def test_a_loss_at_the_largest_count_is_not_averaged_away(study):
    rows = operator_rows(counts=range(5, 13), speed=1, p99_ms=20)
    advised = advice(study(changed(rows, lambda row: scanning(row) and row.vms == 12, rps=830)))
    assert advised["speed"]["low"] > 0.95
    assert advised["largest"]["speed"]["high"] < 0.85
    assert advised["enable"] == "no"
    advised = advice(study(changed(rows, lambda row: scanning(row) and row.vms == 12, p99_ms=30)))
    assert advised["p99"]["high"] < 1.1
    assert advised["reason_codes"][0] == "latency"


def test_no_yes_without_a_p99_or_before_the_largest_count_is_measured(study):
    assert advice(study(operator_rows(p99_ms=None)))["reason_codes"][0] == "latency_unclear"
    assert advice(study(plan={"vms": [4, 8, 12]}))["reason_codes"][0] == "no_comparison"


def test_zeros_that_huge_pages_brought_in_are_not_touched(study):
    rows = operator_rows(released=150)
    assert advice(study(rows))["reason_codes"][0] == "untouched"
    older = [row.model_copy(update={"touched_mib": row.resident_mib, "resident_mib": None}) for row in rows]
    assert document(study(older))["touched"]["mib"] == document(study(rows))["touched"]["mib"] == 130


def test_an_unsure_says_what_would_settle_it(study):
    (step,) = advice(study(plan={"memory": 4096}))["next_steps"]
    assert "--disk" in step
    assert "inspect --estimate" in step
    assert not advice(study())["next_steps"]
    assert advice(study(operator_rows(guest="disk", repeats=2)))["next_steps"] == [
        "Run it longer: sweep --resume --repeats 3"
    ]


@pytest.mark.parametrize("host", [{}, {"memory_mib": 32_768, "ksmtuned": True}])
def test_only_a_yes_turns_ksm_on_and_every_file_says_what_would_undo_it(study, host):
    assert not settings_files(study(operator_rows(**LITTLE), host=host))
    for rows, turns_on in ((operator_rows(), True), (operator_rows(repeats=2), False)):
        (text,) = settings_files(study(rows, host=host)).values()
        assert any("/run " in line or "THRES" in line for line in lines(text)) == turns_on
        assert "ksmtuned" in text
        assert "within a minute" in text
        assert "qemu-kvm" in text


def test_an_emulated_run_has_no_figure_for_speed_and_its_emulator_makes_no_saving_look_small(study):
    rows = operator_rows(shared=40, released=0)
    rows = [row.model_copy(update={"pss_mib": row.pss_mib + 200 * row.vms}) for row in rows]
    assert advice(study(rows))["enable"] == "no"
    advised = advice(study(rows, accel="tcg"))
    assert (advised["enable"], advised["speed"], advised["p99"]) == ("unsure", None, None)


def test_a_run_without_a_scanning_state_gets_none(study):
    studied = study(made_up.curve_rows())
    assert advice(studied) is None
    assert "Advice" not in dict(answer(studied))
    assert not settings_files(studied)


def test_an_old_run_is_never_timed_by_its_merge_at_full_speed():
    studied = Study.of(Run.open(ROOT / "tests/samples/run-format-1-sweep"))
    assert advice(studied)["seconds_to_90_percent"] is None

    assert advice(studied)["settings"]["pages_to_scan"] == 100


def test_one_count_rests_on_a_vms_mean_share(study):
    studied = study(operator_rows(counts=[8]))
    assert advice(studied)["fits"]["ksm"] == 114


def test_what_an_imported_run_does_not_say_is_null(tmp_path):
    advised = advice(Study.of(made_up.run(tmp_path, operator_rows(), imported=True)))
    assert (advised["settings"], advised["files"], advised["fits"]["ksm"], advised["reserve_vms"]) == (
        None,
        [],
        None,
        8,
    )


def test_the_cheapest_rate_that_holds_the_saving_is_chosen(tmp_path):
    studied = Study.of(made_up.rates_run(tmp_path))
    advised = advice(studied)
    assert (advised["settings"]["pages_to_scan"], advised["seconds_to_90_percent"]) == (1250, 20)
    assert [rate["holds"] for rate in advised["rates"]] == [True, True, False, False]

    (tmp_path / "ramps.jsonl").unlink()
    assert advice(Study.of(studied.run))["reason_codes"][0] == "untimed"


def test_a_grid_is_advised_on_at_its_headline_with_that_fleets_ramp(study):
    rows = operator_rows(memory=512, **LITTLE) + operator_rows(memory=400)
    studied = study(rows, [ramp(7, memory=400), ramp(9, memory=512)], vary={"memory": [512, 400]})
    assert advice(studied)["seconds_to_90_percent"] == 9
    assert dict(answer(studied))["Advice"].startswith("No (with guest RAM 512 MiB).")


def test_at_one_rate_the_setting_that_saves_most_is_chosen(study):
    rows = operator_rows(use_zero_pages=False) + operator_rows(use_zero_pages=True, shared=105, ksmd_cpu_percent=26)
    assert advice(study(rows, vary={"use_zero_pages": [False, True]}))["settings"]["use_zero_pages"] == 1


def lines(text):
    return [line for line in text.splitlines() if line and not line.startswith("#")]


def written(study):
    return [(line.split()[1].rpartition("/")[2], line.split()[-1]) for line in lines(settings_files(study)["ksm.conf"])]


def test_the_settings_stand_in_an_order_that_the_kernel_accepts(study):
    assert written(study()) == [
        *[("advisor_mode", "none"), ("pages_to_scan", "1250"), ("sleep_millisecs", "10"), ("smart_scan", "1")],
        *[("use_zero_pages", "0"), ("max_page_sharing", "256"), ("run", "1")],
    ]
    advised = written(study(plan={"advisor_mode": "scan-time", "advisor_max_cpu": 20}))
    assert advised[:3] == [("advisor_max_cpu", "20"), ("advisor_mode", "scan-time"), ("sleep_millisecs", "10")]
    assert not {"advisor_mode", "smart_scan"} & dict(written(study(ksm_found={}))).keys()


def test_a_runs_text_never_reaches_the_settings(study):
    line = "1\nw /etc/passwd - - - - x"
    assert "passwd" not in str(settings_files(study(plan={"advisor_mode": line}, ksm_found={"max_page_sharing": line})))
    assert not settings_files(study(plan={"pages_to_scan": line}))


@pytest.mark.parametrize(("host_mib", "sleep", "nominal"), [(24_149, 20, 30), (262_144, 50, 801), (7900, 10, 4)])
def test_ksmtuned_is_given_the_sleep_that_it_scales_to_the_measured_one(study, host_mib, sleep, nominal):
    files = settings_files(study(host={"memory_mib": host_mib, "ksmtuned": True}, plan={"sleep_millisecs": sleep}))
    assert list(files) == ["ksmtuned.conf"]
    assert lines(files["ksmtuned.conf"]) == [
        *("KSM_NPAGES_MIN=1250", "KSM_NPAGES_MAX=1250", f"KSM_SLEEP_MSEC={nominal}", "KSM_THRES_COEF=100")
    ]


def test_what_ksmtuned_cannot_set_goes_to_tmpfiles(study):
    host = {"memory_mib": 32_768, "ksmtuned": True}
    assert written(study(host=host, plan={"use_zero_pages": True})) == [("use_zero_pages", "1")]
    for plan in ({"sleep_millisecs": 5}, {"advisor_mode": "scan-time"}):
        files = settings_files(study(host=host, plan=plan))
        assert list(files) == ["ksm.conf"]
        assert "disable --now ksmtuned" in files["ksm.conf"]


@pytest.mark.system
@pytest.mark.skipif(not shutil.which("systemd-tmpfiles"), reason="needs systemd-tmpfiles")
def test_systemd_writes_the_settings(study, tmp_path):
    studied = study()
    tree = tmp_path / "ksm"
    tree.mkdir()
    for name, _ in written(studied):
        (tree / name).touch()
    (tmp_path / "ksm.conf").write_text(settings_files(studied)["ksm.conf"].replace("/sys/kernel/mm/ksm", str(tree)))
    subprocess.run(["systemd-tmpfiles", "--create", tmp_path / "ksm.conf"], check=True, timeout=30)
    assert {file.name: file.read_text() for file in tree.iterdir()} == dict(written(studied))
