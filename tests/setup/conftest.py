import os

import pytest


@pytest.fixture
def programs(tmp_path, monkeypatch):
    """Puts shell scripts ahead of the host's programs of the same names."""
    folder = tmp_path / "bin"
    folder.mkdir()
    monkeypatch.setenv("PATH", f"{folder}:{os.environ['PATH']}")

    def add(bodies):
        for name, body in bodies.items():
            (folder / name).write_text(f"#!/bin/sh\n{body}\n")
            (folder / name).chmod(0o755)
        return folder

    return add
