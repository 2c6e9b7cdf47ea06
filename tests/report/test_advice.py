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
    found = advice(study(None, [ramp(20)]))
    assert (found["enable"], found["seconds_to_90_percent"], found["ksmd_cpu_percent"]) == ("yes", 20, 25)
    assert found["speed"]["estimate"] == pytest.approx(0.98, abs=0.005)
    # One more guest costs 340 MiB, or 212 and a reserve of its 50 unused MiB; or 440 once it is full.
    # The host keeps 1 GiB and a twentieth of its RAM.
    room, host = 32_768 - 2662 - 200, {"host_mib": 32_768, "host_reserve_mib": 2662}
    assert found["fits"] == {"off": room // 340, "ksm": room // 262, "full": room // 440, "measured": False, **host}
    assert found["reserve_mib"] == pytest.approx(50 * found["fits"]["ksm"])


def test_at_least_a_quarter_of_the_saving_is_reserved(study):
    found = advice(study(operator_rows(shared=102, zeros=0, released=0)))
    assert found["reserve_mib"] == pytest.approx(25 * found["fits"]["ksm"])


LITTLE = {"shared": 20, "zeros": 5, "released": 0}
FAILED = changed([row for row in operator_rows() if scanning(row)] * 2, valid=False)
SPREAD = [row for r in (1, 2, 3) for row in changed(operator_rows(repeats=1, shared=15 * r, released=0), repeat=r)]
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
    found = study(rows, **info)
    said = advice(found)
    assert said["enable"] == enable and set(said["reason_codes"]) - {"saves", "keeps_speed"} == {reason}
    assert said["reasons"][0] in dict(summary(found))["Turn KSM on"]


def test_a_loss_at_the_largest_count_is_not_averaged_away(study):
    rows = operator_rows(counts=range(5, 13), speed=1, p99_ms=20)
    found = advice(study(changed(rows, lambda row: scanning(row) and row.vms == 12, rps=830)))
    assert found["speed"]["low"] > 0.95 and found["largest"]["speed"]["high"] < 0.85 and found["enable"] == "no"
    found = advice(study(changed(rows, lambda row: scanning(row) and row.vms == 12, p99_ms=30)))
    assert found["p99"]["high"] < 1.1 and found["reason_codes"][0] == "latency"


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
    assert "--disk" in step and "inspect --estimate" in step and not advice(study())["next_steps"]
    assert advice(study(operator_rows(guest="disk", repeats=2)))["next_steps"] == [
        "Run it longer, with --resume and more --repeats."
    ]


@pytest.mark.parametrize("host", [{}, {"memory_mib": 32_768, "ksmtuned": True}])
def test_only_a_yes_turns_ksm_on_and_every_file_says_what_would_undo_it(study, host):
    assert not settings_files(study(operator_rows(**LITTLE), host=host))
    for rows, turns_on in ((operator_rows(), True), (operator_rows(repeats=2), False)):
        (text,) = settings_files(study(rows, host=host)).values()
        assert any("/run " in line or "THRES" in line for line in lines(text)) == turns_on
        assert "ksmtuned" in text and "within a minute" in text and "qemu-kvm" in text


def test_an_emulated_run_has_no_figure_for_speed_and_its_emulator_makes_no_saving_look_small(study):
    rows = operator_rows(shared=40, released=0)
    rows = [row.model_copy(update={"pss_mib": row.pss_mib + 200 * row.vms}) for row in rows]
    assert advice(study(rows))["enable"] == "no"
    found = advice(study(rows, accel="tcg"))
    assert (found["enable"], found["speed"], found["p99"]) == ("unsure", None, None)


def test_a_run_without_a_scanning_arm_gets_none(study):
    found = study(made_up.curve_rows())
    assert advice(found) is None and "Advice" not in dict(answer(found)) and not settings_files(found)


def test_an_old_run_is_never_timed_by_its_merge_at_full_speed():
    found = Study.of(Run.open(ROOT / "tests/samples/run-format-1-sweep"))
    assert advice(found)["seconds_to_90_percent"] is None
    assert "not measured" in dict(answer(found))["Time to the saving"]
    assert advice(found)["settings"]["pages_to_scan"] == 100
    assert "only 112 of their 256 MiB" in dict(answer(found))["Little RAM touched"]


def test_one_count_rests_on_a_guests_mean_share(study):
    found = study(operator_rows(counts=[8]))
    assert advice(found)["fits"]["ksm"] == 114 and "With one count" in dict(answer(found))["VMs that fit"]


def test_what_an_imported_run_does_not_say_is_null(tmp_path):
    found = advice(Study.of(made_up.run(tmp_path, operator_rows(), imported=True)))
    assert (found["settings"], found["files"], found["fits"]["ksm"], found["reserve_vms"]) == (None, [], None, 8)


def test_the_cheapest_rate_that_holds_the_saving_is_chosen_and_leads_the_summary(tmp_path):
    found = Study.of(made_up.rates_run(tmp_path))
    said = advice(found)
    assert (said["settings"]["pages_to_scan"], said["seconds_to_90_percent"]) == (1250, 20)
    assert [one["holds"] for one in said["rates"]] == [True, True, False, False]
    assert "takes 175 MiB instead of 300, plus about 40" in dict(summary(found))["Memory (pages_to_scan 1250)"]
    (tmp_path / "ramps.jsonl").unlink()
    assert advice(Study.of(found.run))["reason_codes"][0] == "untimed"


def test_a_scan_that_ended_early_is_not_said_to_have_run_to_its_limit(study):
    found = study(None, [ramp(None).model_copy(update={"curve": [(0, 0), (7.5, 800)]})])
    assert dict(answer(found))["Time to the saving"].endswith("had not reached 90% of the saving in 7.5 s.")


def test_a_grid_is_advised_on_at_its_headline_with_that_fleets_ramp(study):
    rows = operator_rows(memory=512, **LITTLE) + operator_rows(memory=400)
    found = study(rows, [ramp(7, memory=400), ramp(9, memory=512)], vary={"memory": [512, 400]})
    assert advice(found)["seconds_to_90_percent"] == 9
    assert dict(answer(found))["Advice"].startswith("No (with guest RAM 512 MiB).")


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
    found = settings_files(study(host={"memory_mib": host_mib, "ksmtuned": True}, plan={"sleep_millisecs": sleep}))
    assert list(found) == ["ksmtuned.conf"]
    assert lines(found["ksmtuned.conf"]) == [
        *("KSM_NPAGES_MIN=1250", "KSM_NPAGES_MAX=1250", f"KSM_SLEEP_MSEC={nominal}", "KSM_THRES_COEF=100")
    ]


def test_what_ksmtuned_cannot_set_goes_to_tmpfiles(study):
    host = {"memory_mib": 32_768, "ksmtuned": True}
    assert written(study(host=host, plan={"use_zero_pages": True})) == [("use_zero_pages", "1")]
    for plan in ({"sleep_millisecs": 5}, {"advisor_mode": "scan-time"}):
        found = settings_files(study(host=host, plan=plan))
        assert list(found) == ["ksm.conf"] and "disable --now ksmtuned" in found["ksm.conf"]


@pytest.mark.system
@pytest.mark.skipif(not shutil.which("systemd-tmpfiles"), reason="needs systemd-tmpfiles")
def test_systemd_writes_the_settings(study, tmp_path):
    found, tree = study(), tmp_path / "ksm"
    tree.mkdir()
    for name, _ in written(found):
        (tree / name).touch()
    (tmp_path / "ksm.conf").write_text(settings_files(found)["ksm.conf"].replace("/sys/kernel/mm/ksm", str(tree)))
    subprocess.run(["systemd-tmpfiles", "--create", tmp_path / "ksm.conf"], check=True, timeout=30)
    assert {file.name: file.read_text() for file in tree.iterdir()} == dict(written(found))
