"""The real apt, configured as a host of the test's own making, with an archive in a folder."""

import hashlib
import subprocess

import pytest

from lab.errors import LabError
from lab.image import apt, installers
from lab.image.recipe import make_recipe
from lab.plan.model import Plan
from lab.plan.workload import read_workload

pytestmark = [pytest.mark.system, pytest.mark.needs("mmdebstrap")]
PACKAGES = b"Package: nothing\nVersion: 1\nArchitecture: amd64\nFilename: nothing.deb\nSize: 1\n"
RELEASE = """Origin: {origin}
Label: {origin}
Suite: {suite}
Codename: {codename}
Date: Mon, 01 Jan 2024 00:00:00 UTC
Valid-Until: Mon, 08 Jan 2024 00:00:00 UTC
Architectures: amd64
Components: main
SHA256:
 {digest} {size} main/binary-amd64/Packages
"""
LENIENT = 'Acquire::Check-Valid-Until "false";'


@pytest.fixture
def archive(tmp_path):
    suites = [("Debian", "stable", "trixie"), ("Debian", "unstable", "sid"), ("Vendor", "vendor", "trixie")]
    for origin, suite, codename in suites:
        folder = tmp_path / "archive/dists" / suite
        (folder / "main/binary-amd64").mkdir(parents=True)
        (folder / "main/binary-amd64/Packages").write_bytes(PACKAGES)
        index = {"digest": hashlib.sha256(PACKAGES).hexdigest(), "size": len(PACKAGES)}
        (folder / "Release").write_text(RELEASE.format(origin=origin, suite=suite, codename=codename, **index))
    return f"copy:{tmp_path}/archive"


@pytest.fixture
def host(tmp_path, monkeypatch):
    def configure(name, sources, settings=""):
        for folder in ("etc/apt/sources.list.d", "etc/apt/apt.conf.d", "var/lib/apt/lists", "var/cache/apt"):
            (tmp_path / folder).mkdir(parents=True, exist_ok=True)
        (tmp_path / "etc/apt/sources.list.d" / name).write_text(sources)
        (tmp_path / "etc/apt/apt.conf.d/50own").write_text(settings)
        (tmp_path / "config").write_text(f'Dir "{tmp_path}"; APT::Architecture "amd64";\n')
        monkeypatch.setenv("APT_CONFIG", str(tmp_path / "config"))
        subprocess.run(["apt-get", "update", "-o", "Acquire::Check-Valid-Until=false"], check=True)

    return configure


def sources(release, folder):
    return [file.read_text() for file in apt.write_sources(release, folder)]


def test_a_stanza_keeps_its_options_and_other_vendors_are_left_out(host, archive, tmp_path):
    options = f"URIs: {archive}\nTrusted: yes\nSigned-By: /etc/mine.gpg\n"
    vendor = f"Types: deb\nURIs: {archive}\nSuites: vendor\nComponents: main\nTrusted: yes\n"
    debian = f"Types: deb\n# a remark\nSuites: stable\n unstable\n{options}Components: main\n"
    host("own.sources", f"# a heading\n\n{vendor}\n\n# between\n\n{debian}")
    assert sources("trixie", tmp_path) == [f"Types: deb\nSuites: stable\nComponents: main\n{options}"]
    assert not apt.follows_sid()


def test_a_line_keeps_its_options_also_for_a_release_that_the_host_does_not_use(host, archive, tmp_path):
    host("own.list", f"# a heading\n\ndeb [ trusted=yes signed-by=/etc/mine.gpg ] {archive} unstable main # remark\n")
    assert sources("bookworm", tmp_path) == [f"deb [ trusted=yes signed-by=/etc/mine.gpg ] {archive} bookworm main\n"]
    assert apt.follows_sid()


def test_proxies_and_logins_are_followed(host, tmp_path):
    host("own.list", "", 'Acquire::http::Proxy "http://127.0.0.1:3142";')
    settings = apt.write_settings(tmp_path).read_text()
    assert 'Acquire::http::Proxy "http://127.0.0.1:3142";' in settings
    assert f"{tmp_path}/etc/apt/auth.conf" in settings


def test_a_host_without_debians_keyring_is_told_to_install_it(host, tmp_path, monkeypatch):
    host("own.list", "")
    monkeypatch.setattr(installers, "DEBIAN_KEYRING", tmp_path / "absent.gpg")
    with pytest.raises(LabError, match=r"keyring .* is not installed") as caught:
        installers.install(make_recipe(Plan(guest="debian"), read_workload("static")), tmp_path / "root")
    assert "keyring" in caught.value.fix


@pytest.mark.kernel
@pytest.mark.parametrize(("settings", "outcome"), [("", "has expired"), (LENIENT, "has no package")])
def test_an_expired_index_is_accepted_only_if_the_host_accepts_it(host, archive, tmp_path, settings, outcome):
    host("own.list", f"deb [trusted=yes] {archive} unstable main\n", settings)
    with pytest.raises(LabError, match=outcome):
        installers.install(make_recipe(Plan(guest="debian", release="sid"), read_workload("static")), tmp_path / "root")
