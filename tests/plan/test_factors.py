import pytest

from lab.errors import BadInput
from lab.plan.factors import FACTORS, Scope
from lab.plan.model import Plan
from lab.plan.resolve import Host
from tests.experiments import experiment


def levels(planned, key):
    return list(dict.fromkeys(setting.levels[key] for setting in planned.settings))


def test_every_factor_is_a_plan_key():
    assert FACTORS.keys() <= Plan.model_fields.keys() and {factor.scope for factor in FACTORS.values()} == set(Scope)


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


def test_several_factors_cross_and_each_cell_is_a_whole_plan():
    planned = experiment(varies=["memory=192,256", "tool=ab,wrk"], sets=["attempts=5"], vms="1,3", repeats=3)
    assert [(c.memory_mib, c.plan.tool, c.plan.attempts) for c in planned.settings] == [
        (memory, tool, 5) for memory in (192, 256) for tool in ("ab", "wrk")
    ]
    assert planned.plan.measurements == 4 * 2 * 3 * 3 and len(planned.settings_by_fleet) == 2


def test_set_takes_any_key():
    sets = ["contrast.vms=2,3", "Fresh-Fleets=true", "ksm=off,b=off", "kernel_args=a=1 b", "requests=50", "seed="]
    plan = experiment(sets=sets).plan
    assert (plan.contrast.vms, plan.fresh_fleets, plan.ksm) == ((2, 3), True, ("off", "b=off"))
    assert (plan.kernel_args, plan.requests, plan.seconds) == ("a=1 b", 50, None)


def test_a_plan_varies_in_its_table_and_flags_win_either_way(tmp_path):
    (tmp_path / "w.toml").write_text("path = '/'\n[debian]\nstart = 'x'")
    path = tmp_path / "plan.toml"
    path.write_text(
        "cores = 1\n[vary]\nmemory = '192, 256'\nkernel-args = ['', 'nokaslr']\nworkload = ['w.toml', 'api']"
    )
    assert len(experiment(str(path)).settings) == 8
    planned = experiment(str(path), memory="512", varies=["cores=2,4"])
    assert {setting.memory_mib for setting in planned.settings} == {512}
    assert levels(planned, "cores") == [2, 4] and levels(planned, "workload") == ["w", "api"]


@pytest.mark.parametrize(
    ("flags", "message", "fix"),
    [
        ({"varies": ["repeats=3,6"]}, "--vary repeats: repeats cannot vary", "memory"),
        ({"varies": ["vms=1,2"]}, "varies it already", "--vms"),
        ({"varies": ["memroy=1,2"]}, "--vary memroy: unknown key", "'memory'"),
        ({"varies": ["memory=256,lots"]}, "--vary memory: 'lots' is not a whole number", ""),
        ({"varies": ["memory=256"]}, "two levels or more", "--set memory"),
        ({"varies": ["memory=256,256"]}, "given twice", ""),
        ({"varies": ["guest=auto,debian"]}, "given twice", ""),
        ({"varies": ["memory"]}, "not KEY=VALUE", "memory=192,256"),
        ({"varies": ["memory=192,256"], "memory": "512"}, "--memory gives that key too", ""),
        ({"varies": ["tool=ab,wrk"], "requests": "100"}, "wrk runs for a time", "seconds"),
        (
            {"varies": [f"{key}=100,101,102,103,104,105,106" for key in ("memory", "cores", "pages_to_scan")]},
            "343 settings",
            "",
        ),
        ({"varies": ["memory=" + ",".join(map(str, range(100, 9000)))]}, "more than the limit of 32", ""),
        ({"disk": ""}, "--disk: the value is empty", "leave the flag out"),
        ({"sets": ["user-data="]}, "--set user_data: the value is empty", ""),
        ({"varies": ["smt=,on"]}, "a level is empty", "on and off"),
        ({"pairing": "twins", "advisor_mode": "scan-time"}, "misleads the kernel's advisor", "toggle"),
        ({"sets": ["atempts=2"]}, "--set atempts: unknown key", "'attempts'"),
        ({"sets": ["contrast=2"]}, "is not a table", "contrast.KEY"),
        ({"sets": ["tool=a; b"]}, "--set tool: 'a; b' is not known", "'ab'"),
        ({"pairing": "twins", "requests": "100"}, "the plan is in requests", "--seconds"),
        ({"pairing": "twins", "ksm": "merged,scanning"}, "baseline is not the state off", "add off"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_done_is_refused_with_the_reason(flags, message, fix):
    with pytest.raises(BadInput) as caught:
        experiment(**flags)
    assert message in caught.value.message and fix in caught.value.fix


@pytest.mark.parametrize(
    ("flags", "pairing", "reason"),
    [
        ({}, "twins", "fit in RAM"),
        ({"huge_pages": True}, "twins", "fit in RAM"),
        ({"requests": 100}, "toggle", "in requests"),
        ({"ksm": "merged"}, "toggle", "only one state"),
        ({"ksm": "off,b=off,merged"}, "toggle", "second off state"),
        ({"varies": ["memory=256,1024"]}, "toggle", "would need 30,144 MiB"),
        ({"memory": 1024, "pairing": "twins"}, "twins", "asks for it"),
    ],
)
def test_auto_takes_twins_where_the_whole_grid_allows_and_says_why(flags, pairing, reason):
    planned = experiment(host=Host("debian", available_mib=16_000), **flags)
    assert planned.pairing == planned.plan.pairing == pairing and reason in planned.pairing_reason


@pytest.mark.parametrize("offered", [True, False])
def test_guests_have_huge_pages_if_the_host_gives_them_and_the_plan_stores_that(offered):
    host = Host("debian", 1 << 30, huge_pages=offered)
    for name, flags in ((None, {}), ("operator", {}), ("kaslr", {"huge_pages": "AUTO"})):
        assert experiment(name, host=host, **flags).plan.huge_pages is offered
    for name, flags in ((None, {"huge_pages": False}), ("verdict", {}), ("kaslr", {})):
        assert experiment(name, host=host, **flags).plan.huge_pages is False


@pytest.mark.parametrize(("has", "gets"), [(1, 1), (2, 2), (64, 2)])
def test_the_default_cores_fit_the_host(has, gets):
    assert experiment(host=Host("debian", 1 << 30, cores=has)).plan.cores == gets
