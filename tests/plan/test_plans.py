import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lab import paths
from lab.errors import BadInput
from lab.plan.files import read_plan
from lab.plan.flags import Flags, make_plan
from lab.plan.model import Plan
from lab.plan.states import Contrast, State, fix_contrast
from lab.plan.values import spell_counts
from lab.plan.workload import read_workload
from tests.experiments import experiment
from tests.support import ROOT


def plan_of(tmp_path, data, **flags):
    path = tmp_path / "mine.toml"
    path.write_bytes(data if isinstance(data, bytes) else data.encode())
    return make_plan(*read_plan(str(path)), Flags.of(flags))


@pytest.mark.parametrize("text", ["1,2,4", "1, 2, 4", "[1,2,4]", "1-2,4", "4 2 1", "1 - 2, 4,", [1, 2, 4], ["1-2", 4]])
def test_counts_as_people_write_them(text):
    assert Plan(vms=text).vms == (1, 2, 4)


@given(st.sets(st.integers(1, 250), min_size=1))
def test_spelt_counts_read_back(counts):
    assert Plan(vms=spell_counts(counts)).vms == tuple(sorted(counts))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
def test_windows_files(tmp_path, encoding):
    plan = plan_of(tmp_path, 'vms = "1-3"\r\nksm = ["OFF", "Merged"]\r\nhuge-pages = true\r\n'.encode(encoding))
    assert plan.vms == (1, 2, 3)
    assert plan.ksm == ("off", "merged")
    assert plan.huge_pages is True


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
def test_accents_survive(tmp_path, encoding):
    assert plan_of(tmp_path, 'description = "Größe ±2°"'.encode(encoding)).description == "Größe ±2°"


def test_flags_override_the_file(tmp_path):
    plan = plan_of(tmp_path, "requests = 500\nrepeats = 2\nvms = 3", seconds="7", vms="5", repeats=None)
    assert plan.seconds == 7
    assert plan.requests is None
    assert plan.repeats == 2
    assert plan.vms == (5,)


@pytest.mark.parametrize(
    "text",
    [
        "repeets = 3",
        "[contrast]\nlable = 'off'",
        "ksm = ['of', 'merged']",
        "vms = '1-999999999999'",
        "vms = '5-2'",
        "vms = 1-12",
        "repeats = true",
        "seconds = 3\nrequests = 100",
        "smt = 'forceoff'",
        "kernel_args = 'a\"/><x>'",
        "kernel_args = 'ksmlab_address=1'",
        "load_host = '-oProxyCommand=x'",
        'mirror = "http://x\\ngpgcheck=0"',
        "vms = '1-250'\nrepeats = 1000",
        "tool = 'wrk'\nrequests = 100",
        "contrast.label = 'merge'",
        "#" * (2 << 20),
    ],
    ids=lambda text: " ".join(text[:40].split()),
)
def test_a_bad_plan_names_the_file_the_key_and_the_fix(tmp_path, text, snapshot):
    with pytest.raises(BadInput) as caught:
        plan_of(tmp_path, text)
    assert caught.value.with_fix.replace(f"{tmp_path}/", "") == snapshot


VALUES = st.recursive(
    st.booleans() | st.integers() | st.floats() | st.text(max_size=12),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=8), inner, max_size=2),
    max_leaves=4,
)


@settings(max_examples=60)
@given(st.dictionaries(st.sampled_from(list(Plan.model_fields)), VALUES, max_size=3))
def test_any_values_give_a_plan_within_limits_or_a_clear_error(values):
    try:
        assert max(make_plan(values, "file", Flags()).vms) <= 250
    except BadInput as error:
        assert error.message.startswith("file")
        assert error.fix


@pytest.mark.parametrize("path", sorted(paths.PLANS.glob("*.toml")), ids=lambda path: path.stem)
def test_shipped_plans_load_by_name(path):
    assert experiment(path.stem).plan.description


@pytest.mark.parametrize("path", sorted((paths.IMAGES / "workloads").glob("*.toml")), ids=lambda path: path.stem)
def test_shipped_workloads_cover_both_distributions(path):
    workload = read_workload(path.stem)
    assert workload.stack("debian").packages
    assert workload.stack("fedora").packages


def test_the_worked_example_says_which_distribution_it_lacks():
    with pytest.raises(BadInput, match=r"no \[fedora\] section"):
        read_workload(str(ROOT / "docs/examples/tomcat.toml")).stack("fedora")


@pytest.mark.parametrize(
    "text",
    ["packages = ['--hook=x']", "files = {'/a/../../etc/x' = ''}", "links = {'a' = '/b'}", "pakages = []"],
)
def test_a_workload_cannot_smuggle_options_or_paths(tmp_path, text):
    (tmp_path / "w.toml").write_text(f"path = '/'\n[debian]\nstart = 'x'\n{text}")
    with pytest.raises(BadInput, match=r"w\.toml: debian\."):
        read_workload(str(tmp_path / "w.toml"))


@pytest.mark.parametrize(
    ("key", "spelt", "plain"),
    [
        ("ksm", "on,off", "merged,off"),
        ("ksm", "off, again=ON", "off,again=merged"),
        ("vms", "1..6", "1-6"),
        ("vms", "1 ... 3, 8", "1,2,3,8"),
        ("memory", "1G", 1024),
        ("memory", "1.5 GiB", 1536),
        ("memory", "512MB", 512),
        ("seconds", "30s", 30),
        ("seconds", "2m", 120),
        ("slice_seconds", "500ms", 0.5),
        ("minutes", "90s", 1.5),
    ],
)
def test_ordinary_spellings_give_the_same_plan(key, spelt, plain):
    assert experiment(seed=1, **{key: spelt}).plan == experiment(seed=1, **{key: plain}).plan


@pytest.mark.parametrize(("key", "spelt", "cause"), [("memory", "1x", "unit 'x'"), ("seconds", "1G", "unit 'g'")])
def test_a_wrong_unit_is_named(key, spelt, cause):
    with pytest.raises(BadInput, match=cause):
        experiment(**{key: spelt})


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"ksm": ",".join(f"{label}=off" for label in "abcdefghi")}, "--ksm: 9 values are more than the limit of 8"),
        ({"vms": "300"}, "--vms: 300 is outside the limits, 1 to 250"),
        ({"repeats": "1001"}, "--repeats: '1001' is more than the limit of 1000"),
        ({"memory": "64"}, "--memory: '64' is less than the limit of 96"),
        ({"minutes": "0"}, "--minutes: '0' is too small"),
        ({"minutes": "inf"}, "--minutes: 'inf' is not a number"),
        ({"seed": 2**53}, f"--seed: {2**53} is too large"),
        ({"repeats": "2.5"}, "--repeats: '2.5' is not a whole number"),
        ({"sets": ["perf=maybe"]}, "--set perf: 'maybe' is not true or false"),
        ({"sets": ["workload="]}, "--set workload: the value is empty"),
        (
            {"sets": ["description=" + "x" * 4001]},
            "--set description: the text is longer than the limit of 4000 characters",
        ),
        ({"sets": ["contrast.vms=300"]}, "the flags: contrast.vms: 300 is not in vms"),
    ],
    ids=range(12),
)
def test_a_limit_is_given_in_the_labs_own_words(flags, message):
    with pytest.raises(BadInput) as caught:
        experiment(**flags)
    assert caught.value.message == message


def test_rows_may_have_more_vms_than_a_plan():
    states = {"off": State.OFF, "merged": State.MERGED}
    assert fix_contrast(Contrast(), states, (2, 300, 10**7), (), ()).vms == (300, 10**7)


@pytest.mark.parametrize(
    ("key", "levels", "first"),
    [("smt", "off,on", "off"), ("smt", "on,off", "on"), ("concurrency", "2,8,16", 2), ("concurrency", "4,1,16", 4)],
)
def test_the_headline_has_each_factors_first_level(key, levels, first):
    assert getattr(experiment(**{key: levels}).contrast, key) == first
