import pytest

from tests.cluster import testbed


@pytest.fixture
def bed(monkeypatch):
    monkeypatch.delenv("SUDO_UID", raising=False)
    with testbed.bed(2) as made:
        yield made
