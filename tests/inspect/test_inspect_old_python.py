"""The survey runs on hosts that have only the standard library of Python 3.9."""

import ast
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import KSM, ROOT

# Each of these was in 3.9. Before adding one, look up when it, and what is used of it, came.
MODULES = {"__future__", "array", "collections", "collections.abc", "contextlib", "dataclasses", "difflib", "enum"}
MODULES |= {"errno", "itertools", "logging", "math", "mmap", "os", "pathlib", "re", "shlex", "sys", "time", "typing"}
MODULES |= {
    "fnmatch",
    "json",
    "multiprocessing",
    "multiprocessing.connection",
    "signal",
    "statistics",
    "struct",
    "zlib",
}
NEWER_NAMES = {"Self", "StrEnum", "NotRequired", "Required", "TypeAlias", "Never", "assert_never", "KW_ONLY", "chdir"}
NEWER_NAMES |= {"total", "bit_count", "walk", "sumprod", "EncodingWarning", "ExceptionGroup", "add_note"}
NEWER_KEYWORDS = {"strict", "slots", "kw_only", "match_args", "case_sensitive"}


@pytest.fixture(scope="module")
def closure():
    code = "import sys, lab.inspect.survey; print(*(m.__file__ for n, m in sys.modules.items() if n[:4] == 'lab.'))"
    files = subprocess.check_output([sys.executable, "-S", "-B", "-c", code], cwd=ROOT, text=True).split()
    return {Path(file).name: ast.parse(Path(file).read_text(), feature_version=(3, 9)) for file in files}


def test_host_and_inspect_need_only_the_standard_library():
    files = [*ROOT.glob("lab/host/*.py"), *ROOT.glob("lab/inspect/*.py")]
    modules = ", ".join(f"lab.{file.parent.name}.{file.stem}" for file in files)
    subprocess.run([sys.executable, "-S", "-B", "-c", f"import {modules}"], cwd=ROOT, check=True)


def too_new(tree):
    nodes = list(ast.walk(tree))
    imported = {alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names}
    imported |= {node.module for node in nodes if isinstance(node, ast.ImportFrom)}
    yield from {name for name in imported - MODULES if name.split(".")[0] != "lab"}
    yield from NEWER_NAMES & {getattr(node, field, None) for node in nodes for field in ("attr", "name")}
    yield from NEWER_KEYWORDS & {node.arg for node in nodes if isinstance(node, ast.keyword)}
    hints = [hint for node in nodes for field in ("annotation", "returns") if (hint := getattr(node, field, None))]
    unevaluated = {part for hint in hints for part in ast.walk(hint)} if "__future__" in imported else set()
    for node in set(nodes) - unevaluated:
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.BitOr):
            sides = {ast.unparse(side).partition("[")[0] for side in (node.left, node.right)}
            if sides & {"None", "int", "str", "float", "bytes", "list", "dict", "tuple", "Path"}:
                yield ast.unparse(node)


def test_the_survey_uses_nothing_that_python_3_9_lacks(closure):
    assert "estimate.py" in closure
    assert {name: found for name, tree in closure.items() if (found := list(too_new(tree)))} == {}


@pytest.mark.parametrize(
    "code", ["import tomllib", "from typing import Self", "zip(a, strict=True)", "a.total()", "def f(a: int | None): 0"]
)
def test_what_is_too_new_is_noticed(code):
    assert list(too_new(ast.parse(code)))


@pytest.mark.system
def test_python_3_9_itself_surveys_this_host():
    pyenv = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv"))
    found = [*Path("/usr/bin").glob("python3.9"), *pyenv.glob("versions/3.9*/bin/python3.9")]
    if not found or not KSM.is_dir():
        pytest.skip("needs Python 3.9 and KSM")
    code = "import json, os, lab.inspect.survey as s; print(json.dumps(s.survey(not os.geteuid(), jobs=2)))"
    assert json.loads(subprocess.check_output([found[0], "-S", "-B", "-c", code], cwd=ROOT))["memory_mib"] > 0
