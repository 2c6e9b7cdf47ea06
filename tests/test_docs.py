"""The docs that are code, or come from it."""

import re
import shutil
import subprocess

from scripts import plan_keys
from tests.support import ROOT


def test_the_references_table_of_keys_is_what_make_docs_writes():
    page = plan_keys.REFERENCE.read_text()
    assert "| `vms` | yes | 1-12 |" in page
    assert plan_keys.updated(page) == page


def test_the_example_of_a_new_factor_runs_as_pasted(tmp_path):
    for name in ("lab", "plans", "images"):
        shutil.copytree(ROOT / name, tmp_path / name)
    shutil.copy(ROOT / "bench.py", tmp_path)
    (tmp_path / ".venv").symlink_to(ROOT / ".venv")
    example = re.search(r"```sh\n(git apply.*?)```", (ROOT / "docs/architecture.md").read_text(), re.DOTALL)[1]
    done = subprocess.run(["sh", "-ec", example], cwd=tmp_path, capture_output=True, text=True, check=False)
    assert "setting 2: clock source hpet" in done.stdout, done.stderr
