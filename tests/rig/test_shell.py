"""A shell refuses every key that would do nothing in it."""

import pytest

from lab.errors import BadInput
from lab.rig.shell import refuse_idle_keys
from tests.experiments import experiment


def check(state, *sets):
    refuse_idle_keys(experiment(ksm=state, vms=2, pairing="toggle", sets=sets), sets)


@pytest.mark.parametrize(
    "given",
    ["concurrency=4", "tool=wrk", "keep-alive=on", "seconds=5", "requests=100", "repeats=2", "seed=1", "perf=off"],
)
def test_a_key_about_load_or_measuring_is_refused(given):
    with pytest.raises(BadInput, match="a shell does neither"):
        check("scanning", given)


@pytest.mark.parametrize(("state", "given"), [("merged", "pages_to_scan=500"), ("off", "max_page_sharing=8")])
def test_a_setting_of_ksm_is_refused_only_in_a_state_that_ignores_it(state, given):
    with pytest.raises(BadInput, match=f"does nothing in the state {state}"):
        check(state, given)
    check("scanning", given)


@pytest.mark.parametrize(("state", "given"), [("off,merged", "vcpus=2"), ("off", "smt=on,off")])
def test_a_second_level_is_refused(state, given):
    with pytest.raises(BadInput, match="compares nothing"):
        check(state, given)


def test_keys_that_shape_the_fleet_pass():
    check("merged", "kernel_args=nokaslr", "smt=off", "ram_limit=1G", "use_zero_pages=on", "boot_timeout_seconds=500")
