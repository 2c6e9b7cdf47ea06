import functools
import os
import signal
import tempfile

import pytest
from hypothesis import configuration, settings

from lab.errors import LabError
from lab.host import packages
from lab.host.record import read_host
from tests.support import KSM, ksm_settings, ksmlab

settings.register_profile("seeded", derandomize=True, database=None, deadline=None)
settings.load_profile("seeded")
_hypothesis_home = tempfile.TemporaryDirectory()
configuration.set_hypothesis_home_dir(_hypothesis_home.name)
# Under nohup the lab would inherit an ignored SIGHUP, and rightly keep it so. A handler is not inherited.
if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN:
    signal.signal(signal.SIGHUP, lambda *_: None)

# Not the product's own cached record, which tests replace.
_this_host = functools.cache(read_host)
_EXCUSED = pytest.StashKey[bool]()


def pytest_configure(config):
    config.addinivalue_line("markers", "needs(*programs): skipped where packages.txt has no package of one of them")


def _is_privileged(item):
    return bool(item.get_closest_marker("kernel") or item.get_closest_marker("vm"))


def _why_not_on_this_family(item):
    """A program that set-up could have installed is no reason: without it the test runs, and fails."""
    needed = [name for marker in item.iter_markers("needs") for name in marker.args]
    if "image" in item.fixturenames:
        needed.append("mmdebstrap")
    if not (needed or _is_privileged(item) or item.get_closest_marker("system")):
        return None
    host = _this_host()
    try:
        packages.require_sweeps_supported(host)
    except LabError as error:
        return error.message
    for name in needed:
        if not packages.can_have(name, host):
            return f"{packages.family_of(host)} has no package of {name}"
    return None


def pytest_runtest_setup(item):
    if reason := _why_not_on_this_family(item):
        item.stash[_EXCUSED] = True
        pytest.skip(reason)
    if _is_privileged(item) and not (os.geteuid() == 0 and KSM.is_dir()):
        pytest.skip("needs root and KSM")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    skips_are_forbidden = os.environ.get("KSMLAB_NO_SKIPS") or os.environ.get("CI")
    if report.skipped and skips_are_forbidden and _is_privileged(item) and _EXCUSED not in item.stash:
        report.outcome = "failed"
        report.longrepr = f"this test may not be skipped here: {report.longrepr}"
    return report


@pytest.fixture
def odd_settings():
    """Values that are nobody's default, so that a restore to defaults would show."""
    before = ksm_settings()
    for name, value in (("pages_to_scan", "137"), ("sleep_millisecs", "33"), ("run", "1")):
        (KSM / name).write_text(value)
    yield ksm_settings()
    for name in ("pages_to_scan", "sleep_millisecs", "run"):
        (KSM / name).write_text(before[name])


@pytest.fixture(scope="session")
def image():
    ksmlab("image", "build", "--guest", "debian", "--accel", "tcg")
