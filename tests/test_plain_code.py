"""The rules of style that ruff cannot hold."""

import ast

import pytest

from tests.support import ROOT

# These say nothing of what a thing is, or are not the glossary's words.
VAGUE_NAMES = {"one", "found", "point"}


def assigns_several(node):
    if not isinstance(node, ast.Assign):
        return False
    return len(node.targets) > 1 or (isinstance(node.targets[0], ast.Tuple) and isinstance(node.value, ast.Tuple))


def nests_conditionals(node):
    return isinstance(node, ast.IfExp) and any(isinstance(part, ast.IfExp) for part in ast.iter_child_nodes(node))


def gives_a_vague_name(node):
    if isinstance(node, ast.arg):
        return node.arg in VAGUE_NAMES
    return isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store) and node.id in VAGUE_NAMES


@pytest.fixture(scope="module")
def nodes():
    trees = {path.relative_to(ROOT): ast.parse(path.read_text()) for path in (ROOT / "lab").rglob("*.py")}
    return [(path, node) for path, tree in trees.items() for node in ast.walk(tree)]


@pytest.mark.parametrize("is_unplain", [assigns_several, nests_conditionals, gives_a_vague_name])
def test_no_line_of_the_lab(nodes, is_unplain):
    assert [f"{path}:{node.lineno}" for path, node in nodes if is_unplain(node)] == []
