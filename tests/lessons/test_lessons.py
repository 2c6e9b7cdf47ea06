import json
import re
import shlex
import sys

import pytest

from tests.support import COMMAND, ROOT, counter, host_state, ksmlab, terminal, until

KSMLAB = shlex.join(COMMAND)


@pytest.mark.kernel
def test_pages_counts_agree_exactly(odd_settings):
    before = host_state()
    result = json.loads(ksmlab("lesson", "pages", "--json").stdout)
    assert result["expected_pages_sharing"] == result["pages_sharing"] == 48
    assert [step["pages_sharing"] for step in result["steps"]] == [48, 48, 48, 40, 0]
    written = next(slide for slide in result["slides"] if slide["title"] == "Copy-on-write")
    assert [line.count("#") for line in written["picture"][1:4]] == [16, 24, 24]
    assert host_state() == before


@pytest.mark.kernel
def test_pages_waits_for_a_key_and_ctrl_c_leaves_the_host_as_found(odd_settings, tmp_path):
    before = host_state()
    with terminal(tmp_path, f"{KSMLAB} lesson pages") as (screen, press):
        until(lambda: "Predict" in screen(), 60)
        assert counter("pages_sharing") == 0
        press("Space")
        until(lambda: "They merged" in screen(), 60)
        assert counter("pages_sharing") == 48
        press("C-c")
        until(lambda: "status=130" in screen(), 60)
    assert host_state() == before


@pytest.mark.kernel
def test_the_spy_names_the_page_that_the_class_picked(odd_settings, tmp_path):
    before = host_state()
    with terminal(tmp_path, f"{KSMLAB} lesson timing") as (screen, press):
        for awaited, key in (
            ("can the spy", "Space"),
            ("Press one of", "c"),
            ("says page c, and the keeper holds c", "Left"),
        ):
            until(lambda awaited=awaited: awaited in screen(), 60)
            assert "The end" not in screen()
            press(key)
        until(lambda: "can the spy" in screen(), 60)
        press("q")
        until(lambda: "status=0" in screen(), 60)
    assert host_state() == before


@pytest.mark.kernel
@pytest.mark.long
def test_the_spy_is_right_with_ksm_and_no_better_than_chance_without():
    runs = [json.loads(ksmlab("lesson", "timing", "--json").stdout) for _ in range(20)]
    right, lucky = (sum(run[key] == run["secret"] for run in runs) for key in ("guess", "guess_without_ksm"))
    print(f"right in {right} of 20 runs with KSM, and in {lucky} without")
    # By chance, 7 or more would come once in 10,000 tries.
    assert right >= 19
    assert lucky < 7


@pytest.mark.kernel
def test_cache_merges_exactly_what_it_expects_and_records_the_cache_that_it_used(odd_settings):
    before = host_state()
    small = "from lab.lessons import cache; cache.REPEATS, cache.READ_S, cache.set_bytes = 3, 0.01, lambda _: 1 << 18"
    command = [sys.executable, "-c", f"{small}; from lab.cli.main import main; main()"]
    # The lesson ends with an error if the kernel's count is off by a page.
    result = json.loads(ksmlab("lesson", "cache", "--json", command=command, cwd=ROOT).stdout)
    assert [row["copies"] for row in result["ratios"]] == [row["copies"] for row in result["control_ratios"]]
    assert result["slides"][-1]["title"] == "Real VMs, in a model of the cache"
    assert result["cache_mib"] * 1024 == max(result["host"]["caches_kib"].items())[1]
    assert host_state() == before


@pytest.mark.kernel
@pytest.mark.long
def test_cache_is_a_positive_control(odd_settings):
    """It needs a cache that holds one set, which a VM whose neighbours fill the cache may not have."""
    before = host_state()
    result = json.loads(ksmlab("lesson", "cache", "--json").stdout)
    assert any(row["low"] > 1 for row in result["ratios"] if row["copies"] > 1)
    assert result["controls_hold"]
    assert len(result["control_ratios"]) == len(result["ratios"])
    assert host_state() == before


@pytest.mark.vm
@pytest.mark.long
def test_the_dashboard_follows_its_keys(image, odd_settings, tmp_path):
    before = host_state()
    with terminal(tmp_path, f"{KSMLAB} lesson fleet --vms 1 --guest debian --accel tcg") as (screen, press):

        def shows(*texts):
            until(lambda: all(text in screen() for text in texts), 180)

        shows("Predict", "EMULATED")
        press("Space")
        shows("KSM off", "web1", "100%")
        press("m")
        shows("KSM on ", "keys:")
        with_one_vm = counter("pages_sharing")
        press("+")
        shows("web2", "keys:")
        assert counter("pages_sharing") > with_one_vm > 0
        assert counter("run") == 0
        saved_mib = int(re.search(r"saved +(\d+)", screen())[1])
        press("w")
        until(lambda: "keys:" in screen() and int(re.search(r"saved +(\d+)", screen())[1]) < saved_mib - 55, 120)
        press("s")
        shows("KSM scanning", "keys:")
        assert counter("run") == 1
        press("-")
        until(lambda: "web2" not in screen() and "keys:" in screen(), 60)
        press("q")
        shows("What you saw")
        press("q")
        shows("status=0")
    assert host_state() == before


@pytest.mark.vm
@pytest.mark.long
def test_a_frame_names_a_state_only_if_it_held_throughout(image):
    tour = ksmlab("lesson", "fleet", "--vms", 1, "--guest", "debian", "--accel", "tcg", "--json")
    frames = json.loads(tour.stdout)["frames"]
    assert {frame["arm"] for frame in frames} == {"off", "changing", "merged", "scanning"}
    assert all(frame["saved_mib"] < 1 for frame in frames if frame["arm"] == "off")
    assert all(frame["saved_mib"] > 10 for frame in frames if frame["arm"] in ("merged", "scanning"))
    assert all(frame["ksmd_cpu_percent"] < 5 for frame in frames if frame["arm"] in ("off", "merged"))
