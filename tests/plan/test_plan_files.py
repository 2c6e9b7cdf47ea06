import pytest

from lab.errors import BadInput
from lab.plan.factors import FACTORS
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
    "text",
    [
        "[contrast]\nlabel = 'merged'\n\nseconds = 30",
        "[contrast]\nhuge-pages = true",
        "[contrast]\nconcurrency = 16",
        "[vary]\nmemory = [192, 256]\nseconds = 30",
        "[vary]\nmemory = [192, 256]\ntool = 'wrk'",
        "",
        "# vms = 3\n[vary]",
        "disk = ''",
        "memory = 512\n[vary]\nmemory = [192, 256]",
        "concurrency = [1, 2]\n[vary]\nconcurrency = [8, 16]",
        "[vary]\nunique_mib = [0, 16]\nunique-mib = [32, 64]",
        "[contrast]\nlabel = 'off'\nLabel = 'merged'",
        "baseline = 'off'",
        "huge-pages = true\nhuge_pages = false",
        "hyperthreading = 'on'",
    ],
    ids=lambda text: " ".join(text.split()) or "empty",
)
def test_the_fix_fits_the_slip(tmp_path, text, snapshot):
    answer = refusal(tmp_path, text).with_fix.replace(f"{tmp_path}/", "")
    # The list of factors is masked, so that a new factor changes no snapshot.
    assert answer.replace(", ".join(FACTORS), "FACTORS") == snapshot


@pytest.mark.parametrize(
    "line",
    [
        "huge_pages = True # why not",
        "tool = wrk",
        "seconds = 10s",
        "min_retained = 0,5",
        "seed =",
        "repeats =\u00a03",
        "```toml",
        "repeats: 3",
        "vms = 3",
        "tool = \u201cwrk\u201d",
    ],
)
def test_a_line_that_is_not_toml_is_quoted_with_its_number(tmp_path, line):
    error = refusal(tmp_path, f"vms = 2\n{line}\ncores = 1\n")
    assert "line 2" in error.message
    assert error.message.endswith(repr(line))
    assert "KEY = VALUE" in error.fix


def test_a_file_that_ends_inside_a_list_is_refused(tmp_path):
    assert "not valid TOML: Unclosed array" in refusal(tmp_path, "vms = [1, 2\n").message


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
    assert "limit" in error.message
    assert len(error.message) < 300
