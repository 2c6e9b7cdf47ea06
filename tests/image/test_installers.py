import pytest

from lab.image import installers
from lab.image.recipe import make_recipe
from lab.plan.model import Plan
from lab.plan.workload import read_workload
from tests.setup.families import host_of


@pytest.mark.parametrize(("system", "is_offered"), [("ubuntu", True), ("fedora", False)])
def test_the_debian_guest_is_offered_only_where_it_can_be_built(tmp_path, monkeypatch, system, is_offered):
    host = host_of(system, tmp_path, without=["mmdebstrap"])
    monkeypatch.setattr(installers, "current_host", lambda: host)
    error = installers.explain(make_recipe(Plan(guest="fedora"), read_workload("static")), "Could not resolve host")
    assert ("--guest debian" in error.fix) is is_offered
