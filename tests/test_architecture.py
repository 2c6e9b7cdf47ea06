"""docs/architecture.md names the code as it is."""

import ast
import re

import pytest

from tests.support import ROOT

PAGE = (ROOT / "docs/architecture.md").read_text()


@pytest.mark.parametrize(("file", "name"), sorted(set(re.findall(r"`([\w/]+\.py):(\w+)`", PAGE))))
def test_each_step_is_where_the_page_says(file, name):
    module = ast.parse((ROOT / "lab" / file).read_text())
    assert name in {node.name for node in module.body if isinstance(node, ast.FunctionDef | ast.ClassDef)}


def test_the_example_of_a_test_passes(tmp_path):
    (example,) = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)
    names = {}
    exec(example, names)
    names["test_a_death_costs_one_retry"](tmp_path)
