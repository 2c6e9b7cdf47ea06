"""Each written form of a plan reads back as that plan."""

import pytest

from lab import paths
from lab.plan import forms
from lab.plan.files import read_plan
from lab.plan.flags import Flags, make_plan
from lab.plan.resolve import resolve
from tests.experiments import ROOMY, experiment

CASES = {path.stem: (path.stem, Flags()) for path in sorted(paths.PLANS.glob("*.toml"))} | {
    "requests": ("demo", Flags.of({"requests": "500"}, ["contrast.vms=1,3", "perf=false"])),
    "empty levels": (None, Flags.of({}, [], ["memory=,192", 'kernel_args=,"a=1,2 b"', "smt=off,on"])),
    "workloads": (None, Flags.of({"ksm": "off,b=off"}, [], ["workload=php,api"])),
}
every_plan = pytest.mark.parametrize(("name", "flags"), CASES.values(), ids=CASES)


def experiment_of(words):
    pairs = list(zip(words[::2], words[1::2], strict=True))
    named = {flag[2:].replace("-", "_"): value for flag, value in pairs if flag not in ("--set", "--vary")}
    sets = [value for flag, value in pairs if flag == "--set"]
    varies = [value for flag, value in pairs if flag == "--vary"]
    return experiment(sets=sets, varies=varies, **named)


def written(tmp_path, values):
    (tmp_path / "plan.toml").write_text(forms.as_toml(values), encoding="utf-8")
    return str(tmp_path / "plan.toml")


def settled(name, flags):
    return resolve(name, flags, ROOMY)


@every_plan
def test_a_stored_plan_comes_back_from_its_flags(name, flags):
    first = settled(name, flags)
    again = experiment_of(forms.as_flags(forms.as_file(forms.stored(first))))
    assert again.plan.model_dump(exclude={"description"}) == first.plan.model_dump(exclude={"description"})


@every_plan
def test_a_stored_plan_comes_back_from_its_toml(tmp_path, name, flags):
    first = settled(name, flags)
    assert experiment(written(tmp_path, forms.as_file(forms.stored(first)))).plan == first.plan


@every_plan
def test_a_given_plan_comes_back_from_its_toml(tmp_path, name, flags):
    values = read_plan(name)[0] if name else {}
    first = make_plan(values, "the plan", flags)
    assert make_plan(*read_plan(written(tmp_path, forms.given(first))), Flags()) == first


def test_a_plan_that_sets_nothing_is_still_a_file(tmp_path):
    plain = make_plan({}, "flags", Flags())
    assert experiment(written(tmp_path, forms.given(plain))).plan.vms == plain.vms


def test_a_private_value_is_neither_stored_nor_said_again():
    stored = forms.stored(experiment(load_host="me@there"))
    assert stored["load_host"] == "(private)"
    assert "load_host" not in forms.as_file(stored)
