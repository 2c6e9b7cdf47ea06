import os
import signal
import tempfile

import pytest
from hypothesis import configuration, settings

from tests.support import KSM, ksm_settings, ksmlab

settings.register_profile("seeded", derandomize=True, database=None, deadline=None)
settings.load_profile("seeded")
_hypothesis_home = tempfile.TemporaryDirectory()
configuration.set_hypothesis_home_dir(_hypothesis_home.name)
# Under nohup the lab would inherit an ignored SIGHUP, and rightly keep it so. A handler is not inherited.
if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN:
    signal.signal(signal.SIGHUP, lambda *_: None)


def pytest_runtest_setup(item):
    if (item.get_closest_marker("kernel") or item.get_closest_marker("vm")) and not (
        os.geteuid() == 0 and KSM.is_dir()
    ):
        pytest.skip("needs root and KSM")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    privileged = item.get_closest_marker("kernel") or item.get_closest_marker("vm")
    if report.skipped and privileged and (os.environ.get("KSMLAB_NO_SKIPS") or os.environ.get("CI")):
        report.outcome = "failed"
        report.longrepr = f"this test may not be skipped here: {report.longrepr}"
    return report


@pytest.fixture
def odd_settings():
    """Values that are nobody's default, so that a restore to defaults would show."""
    found = ksm_settings()
    for name, value in (("pages_to_scan", "137"), ("sleep_millisecs", "33"), ("run", "1")):
        (KSM / name).write_text(value)
    yield ksm_settings()
    for name in ("pages_to_scan", "sleep_millisecs", "run"):
        (KSM / name).write_text(found[name])


@pytest.fixture(scope="session")
def image():
    ksmlab("image", "build", "--guest", "debian", "--accel", "tcg")
