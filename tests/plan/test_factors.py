import pytest

from lab.errors import BadInput
from lab.plan.factors import FACTORS, Scope
from lab.plan.model import Plan
from lab.plan.resolve import Host
from tests.experiments import experiment


def levels(planned, key):
    return list(dict.fromkeys(setting.levels[key] for setting in planned.settings))


def test_every_factor_is_a_plan_key():
    assert FACTORS.keys() <= Plan.model_fields.keys()


def test_every_scope_has_a_factor():
    assert {factor.scope for factor in FACTORS.values()} == set(Scope)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("kernel_args=,nokaslr", ["", "nokaslr"]),
        ("kernel_args=nokaslr,", ["nokaslr", ""]),
        ('kernel-args=nokaslr quiet, "console=ttyS0,9600"', ["nokaslr quiet", "console=ttyS0,9600"]),
        ("Memory = [256, 192]", [256, 192]),
        ("memory=192,256,", [192, 256]),
        ("max_page_sharing=,512", [None, 512]),
        ("huge_pages=OFF,True", [False, True]),
        ("advisor_mode=none,scan-time", ["none", "scan-time"]),
        ("workload=static,php", ["static", "php"]),
        ("guest=auto,fedora", ["debian", "fedora"]),
        ("smt=off,on", ["off", "on"]),
        ("concurrency=8,1-2", [8, 1, 2]),
        ("concurrency=16,4", [16, 4]),
        ("huge_pages=auto,on", [False, True]),
    ],
)
def test_levels_as_people_type_them(text, expected):
    assert levels(experiment(varies=[text]), text.partition("=")[0].strip().lower().replace("-", "_")) == expected


def test_several_factors_cross_and_each_setting_is_a_whole_plan():
    planned = experiment(varies=["memory=192,256", "tool=ab,wrk"], sets=["attempts=5"], vms="1,3", repeats=3)
    assert [(setting.memory_mib, setting.plan.tool) for setting in planned.settings] == [
        (192, "ab"),
        (192, "wrk"),
        (256, "ab"),
        (256, "wrk"),
    ]
    assert {setting.plan.attempts for setting in planned.settings} == {5}
    assert planned.plan.measurements == 4 * 2 * 3 * 3
    assert len(planned.settings_by_fleet) == 2


def test_set_takes_any_key():
    sets = ["contrast.vms=2,3", "Fresh-Fleets=true", "ksm=off,b=off", "kernel_args=a=1 b", "requests=50", "seed="]
    plan = experiment(sets=sets).plan
    assert plan.contrast.vms == (2, 3)
    assert plan.fresh_fleets is True
    assert plan.ksm == ("off", "b=off")
    assert plan.kernel_args == "a=1 b"
    assert plan.requests == 50
    assert plan.seconds is None


def test_a_plan_varies_in_its_table_and_flags_win_either_way(tmp_path):
    (tmp_path / "w.toml").write_text("path = '/'\n[debian]\nstart = 'x'")
    path = tmp_path / "plan.toml"
    path.write_text(
        "cores = 1\n[vary]\nmemory = '192, 256'\nkernel-args = ['', 'nokaslr']\nworkload = ['w.toml', 'api']"
    )
    assert len(experiment(str(path)).settings) == 8
    planned = experiment(str(path), memory="512", varies=["cores=2,4"])
    assert {setting.memory_mib for setting in planned.settings} == {512}
    assert levels(planned, "cores") == [2, 4]
    assert levels(planned, "workload") == ["w", "api"]


@pytest.mark.parametrize(
    "flags",
    [
        {"varies": ["repeats=3,6"]},
        {"varies": ["vms=1,2"]},
        {"varies": ["memroy=1,2"]},
        {"varies": ["memory=256,lots"]},
        {"varies": ["memory=256"]},
        {"varies": ["memory=256,256"]},
        {"varies": ["guest=auto,debian"]},
        {"varies": ["memory"]},
        {"varies": ["memory=192,256"], "memory": "512"},
        {"varies": ["tool=ab,wrk"], "requests": "100"},
        {"varies": [f"{key}=100,101,102,103,104,105,106" for key in ("memory", "cores", "pages_to_scan")]},
        {"varies": ["memory=" + ",".join(map(str, range(100, 9000)))]},
        {"disk": ""},
        {"sets": ["user-data="]},
        {"varies": ["smt=,on"]},
        {"pairing": "twins", "advisor_mode": "scan-time"},
        {"sets": ["atempts=2"]},
        {"sets": ["contrast=2"]},
        {"sets": ["tool=a; b"]},
        {"pairing": "twins", "requests": "100"},
        {"pairing": "twins", "ksm": "merged,scanning"},
    ],
    ids=lambda flags: str(flags)[:70],
)
def test_what_cannot_be_done_is_refused_with_the_reason(flags, snapshot):
    with pytest.raises(BadInput) as caught:
        experiment(**flags)
    # The list of factors is masked, so that a new factor changes no snapshot.
    assert caught.value.with_fix.replace(", ".join(FACTORS), "FACTORS") == snapshot


@pytest.mark.parametrize(
    ("flags", "pairing"),
    [
        ({}, "twins"),
        ({"huge_pages": True}, "twins"),
        ({"requests": 100}, "toggle"),
        ({"ksm": "merged"}, "toggle"),
        ({"ksm": "off,b=off,merged"}, "toggle"),
        ({"varies": ["memory=256,1024"]}, "toggle"),
        ({"memory": 1024, "pairing": "twins"}, "twins"),
    ],
    ids=str,
)
def test_auto_takes_twins_where_the_whole_grid_allows_and_says_why(flags, pairing, snapshot):
    planned = experiment(host=Host("debian", available_mib=16_000), **flags)
    assert planned.pairing == pairing
    assert planned.plan.pairing == pairing
    assert planned.pairing_reason == snapshot


@pytest.mark.parametrize("offered", [True, False])
def test_vms_have_huge_pages_if_the_host_gives_them_and_the_plan_stores_that(offered):
    host = Host("debian", 1 << 30, huge_pages=offered)
    for name, flags in ((None, {}), ("operator", {}), ("kaslr", {"huge_pages": "AUTO"})):
        assert experiment(name, host=host, **flags).plan.huge_pages is offered
    for name, flags in ((None, {"huge_pages": False}), ("verdict", {}), ("kaslr", {})):
        assert experiment(name, host=host, **flags).plan.huge_pages is False


@pytest.mark.parametrize("cores", [1, 2])
def test_the_default_cores_fit_the_host(cores):
    assert experiment(host=Host("debian", 1 << 30, cores=cores)).plan.cores == cores
