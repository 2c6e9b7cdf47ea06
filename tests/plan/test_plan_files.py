import pytest

from lab.errors import BadInput
from lab.plan.files import read_plan
from lab.plan.flags import Flags, make_plan
from lab.plan.workload import read_workload


def refusal(tmp_path, text, read=lambda name: make_plan(*read_plan(name), Flags())):
    (tmp_path / "mine.toml").write_text(text, encoding="utf-8")
    with pytest.raises(BadInput) as caught:
        read(str(tmp_path / "mine.toml"))
    assert "mine.toml" in caught.value.message
    return caught.value


@pytest.mark.parametrize(
    ("text", "fix"),
    [
        ("vms = 2\nhuge_pages = True # why not", "in lower case: huge_pages = true"),
        ("keep-alive = NO", "keep-alive = false"),
        ("[vary]\nhuge_pages = [False, True]", "huge_pages = [false, true]"),
        ("smt = on", 'smt = "on"'),
        ("tool = wrk", 'tool = "wrk"'),
        ("seconds = 10s", "With a unit it needs quotes"),
        ("min_retained = 0,5", "a point before"),
        ("seed = None", "remove the line"),
        ("seed =", "give it a value"),
        ("repeats =\u00a03", "no-break"),
        ("```toml\nrepeats = 3\n```", "remove the ```"),
        ("repeats: 3", "KEY = VALUE"),
        ("repeats = 3\nrepeats = 4", "once"),
        ("repeats = 3 // more", "starts with #"),
        ("tool = \u201cwrk\u201d", "straight quotes"),
        ('workload = "C:\\work\\mine.toml"', "single quotes"),
        ("vms = [1, 2\nrepeats = 3", "close the bracket"),
        ("[contrast]\nlabel = 'merged'\n\nseconds = 30", "move seconds above the [contrast] line"),
        ("[contrast]\nhuge-pages = true", "above the [contrast] line"),
        ("[contrast]\nrepeets = 3", "above the [contrast] line, did you mean 'repeats'"),
        ("[contrast]\nconcurrency = 16", "above the [contrast] line"),
        ("[vary]\nmemory = [192, 256]\nseconds = 30", "move seconds above the [vary] line"),
        ("[vary]\nmemory = [192, 256]\ntool = 'wrk'", "move tool above the [vary] line"),
        ("", "give no plan"),
        ("# vms = 3\n[vary]", "give no plan"),
        ("disk = ''", "leave the key out"),
        ("memory = 512\n[vary]\nmemory = [192, 256]", "give it once"),
        ("concurrency = [1, 2]\n[vary]\nconcurrency = [8, 16]", "give it once"),
        ("[vary]\nunique_mib = [0, 16]\nunique-mib = [32, 64]", "give it once"),
        ("[contrast]\nlabel = 'off'\nLabel = 'merged'", "give it once"),
        ("baseline = 'off'", "below a [contrast] line"),
    ],
)
def test_the_fix_fits_the_slip(tmp_path, text, fix):
    assert fix in refusal(tmp_path, text).fix


@pytest.mark.parametrize("table", ["debian", "files"])
def test_a_workloads_key_below_a_table(tmp_path, table):
    assert f"move path above the [{table}] line" in refusal(tmp_path, f"[{table}]\npath = '/'", read_workload).fix


@pytest.mark.parametrize(
    "text",
    [
        "vms" + ".a" * 2000 + " = 1",
        "[vms" + ' . "a"' * 2000 + "]",
        "vms" + ".a" * 20 + " = 1",
        "vms = " + "[" * 2000 + "]" * 2000,
        "vms = 0x" + "f" * 5000,
        "[vary]\nmemory = [1, 0o" + "7" * 9000 + "]",
        "seed = " + "9" * 5000,
    ],
    ids=range(7),
)
def test_what_is_too_large_is_refused_with_its_limit(tmp_path, text):
    error = refusal(tmp_path, text)
    assert "limit" in error.message and len(error.message) < 300 and "quotes" not in error.fix
