"""`inspect` runs on hosts that have only the standard library of Python 3.9, from one file."""

import ast
import json
import subprocess
import sys
import zipfile

import pytest

from scripts.single_file import build
from tests.inspect.sharers import paused_qemu
from tests.support import ROOT, ksmlab

# Each of these was in 3.9. Before adding one, look up when it, and what is used of it, came.
MODULES = {"__future__", "argparse", "array", "collections", "collections.abc", "contextlib", "dataclasses", "difflib"}
MODULES |= {"enum", "errno", "fnmatch", "io", "itertools", "json", "logging", "math", "mmap", "multiprocessing"}
MODULES |= {"multiprocessing.connection", "os", "pathlib", "re", "shlex", "shutil", "signal", "statistics", "struct"}
MODULES |= {"sys", "textwrap", "time", "typing", "zlib", "functools"}
NEWER_NAMES = {"Self", "StrEnum", "NotRequired", "Required", "TypeAlias", "Never", "assert_never", "KW_ONLY", "chdir"}
NEWER_NAMES |= {"total", "bit_count", "walk", "sumprod", "EncodingWarning", "ExceptionGroup", "add_note"}
NEWER_KEYWORDS = {"strict", "slots", "kw_only", "match_args", "case_sensitive"}


@pytest.fixture(scope="module")
def sources(pyz):
    with zipfile.ZipFile(pyz) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def test_host_and_inspect_need_only_the_standard_library():
    files = [*ROOT.glob("lab/host/*.py"), *ROOT.glob("lab/inspect/*.py")]
    modules = ", ".join(f"lab.{file.parent.name}.{file.stem}" for file in files)
    subprocess.run([sys.executable, "-S", "-B", "-c", f"import {modules}"], cwd=ROOT, check=True)


def too_new(tree):
    nodes = list(ast.walk(tree))
    imported = {node.module for node in nodes if isinstance(node, ast.ImportFrom)}
    hints = []
    for node in nodes:
        if isinstance(node, ast.Import):
            imported |= {alias.name for alias in node.names}
        hints += filter(None, [getattr(node, "annotation", None), getattr(node, "returns", None)])
    yield from {name for name in imported - MODULES if name.split(".")[0] != "lab"}
    yield from NEWER_NAMES & {getattr(node, field, None) for node in nodes for field in ("attr", "name")}
    yield from NEWER_KEYWORDS & {node.arg for node in nodes if isinstance(node, ast.keyword)}
    unevaluated = {part for hint in hints for part in ast.walk(hint)} if "__future__" in imported else set()
    for node in set(nodes) - unevaluated:
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.BitOr):
            sides = {ast.unparse(side).partition("[")[0] for side in (node.left, node.right)}
            if sides & {"None", "int", "str", "float", "bytes", "list", "dict", "tuple", "Path"}:
                yield ast.unparse(node)


def test_the_single_file_uses_nothing_that_python_3_9_lacks(sources):
    assert "lab/inspect/prometheus.py" in sources
    for name, source in sources.items():
        assert list(too_new(ast.parse(source, feature_version=(3, 9)))) == [], name


def test_ruff_holds_every_module_of_the_single_file_to_python_3_9(sources):
    for name in sources.keys() - {"__main__.py"}:
        ruff = [sys.executable, "-m", "ruff", "check", "--no-cache", "--stdin-filename", name]
        refusal = subprocess.run(ruff, input="match 1:\n    case _: pass\n", cwd=ROOT, capture_output=True, text=True)
        assert "Python 3.9" in refusal.stdout, name


def test_an_even_older_python_gets_as_far_as_being_told_so(sources):
    ast.parse(sources["__main__.py"], feature_version=(3, 6))
    code = f"import sys; sys.version_info = (3, 6, 8); exec({sources['__main__.py']!r})"
    assert "Python 3.9 or later" in ksmlab(command=[sys.executable, "-c", code], status=1).stderr


def test_the_same_code_gives_the_same_file(pyz, tmp_path):
    build(tmp_path / "again.pyz")
    assert (tmp_path / "again.pyz").read_bytes() == pyz.read_bytes()


@pytest.mark.parametrize(
    "code", ["import tomllib", "from typing import Self", "zip(a, strict=True)", "a.total()", "def f(a: int | None): 0"]
)
def test_what_is_too_new_is_noticed(code):
    assert list(too_new(ast.parse(code)))


def test_the_single_file_has_the_flags_of_the_installed_command(single_file):
    def flags(text):
        return [line.split()[0] for line in text.splitlines() if line.startswith("  -")]

    expected = ["-h,", "--estimate", "--full", "--only", "--jobs", "--json", "--prometheus"]
    assert flags(ksmlab("--help", command=single_file).stdout) == expected
    assert flags(ksmlab("inspect", "--help").stdout) == expected


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("--json --prometheus", "not allowed with argument --json"),
        ("--only a", "apply to an estimate"),
        ("--estimate --jobs 0", "--jobs cannot be 0"),
        ("--estimate --jobs many", "'many'"),
        ("--estimat", "--estimat"),
    ],
)
def test_a_wrong_flag_gets_its_cause_and_a_fix(single_file, words, cause):
    refusal = ksmlab(*words.split(), command=single_file, status=2)
    assert cause in refusal.stderr
    assert "fix: " in refusal.stderr
    assert not refusal.stdout


@pytest.mark.kernel
def test_every_flag_works_in_the_single_file_and_it_writes_nothing(single_file, pyz):
    def output(*words):
        return ksmlab(*words, command=single_file, cwd=pyz.parent, env={"LC_ALL": "POSIX"}).stdout

    with paused_qemu("-name", "red-é"), paused_qemu("-name", "blue"):
        assert "VM     red-é\n" in output()
        assert len(output("--estimate").splitlines()) == 5
        assert "\nEstimate: " in output("--estimate", "--full")
        assert "\nksmlab_estimate_saving_bytes " in output("--estimate", "--prometheus")
        estimate = json.loads(output("--estimate", "--json", "--jobs", 2, "--only", "red-*"))["estimate"]
    assert [part["name"] for part in estimate["processes"]] == ["red-é"]
    assert list(pyz.parent.iterdir()) == [pyz]
