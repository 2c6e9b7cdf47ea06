import functools
import hashlib
import json
import os
import re
import sys
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import pytest

from lab.image import cache
from lab.image.assemble import in_root
from lab.image.recipe import make_recipe
from lab.plan.model import Plan
from lab.plan.workload import Stack, read_workload
from tests.image import fedora_standin
from tests.support import ROOT, descendants, host_state, ksmlab, started, until

# Stands in for the host's /dev, so that a failure of the test harms no real device.
WITH_A_DECOY_DEV = """
mount -t tmpfs -o X-mount.mkdir decoy "$0"
cp -a /dev/null /dev/zero /dev/full /dev/random /dev/urandom /dev/tty "$0"
install -m 600 /dev/null "$0/kvm"
mount --bind "$0" /dev
"$@"
stat -c %a /dev/kvm
"""
INSTALL = """
import pathlib, sys
from lab.image import installers, recipe
installers.install(recipe.Recipe.model_validate_json(sys.argv[2]), pathlib.Path(sys.argv[1]))
"""


def test_no_link_in_an_image_leads_onto_the_host(tmp_path):
    (tmp_path / "var").mkdir()
    (tmp_path / "var/run").symlink_to("/run")
    (tmp_path / "up").symlink_to("../../..")
    assert in_root(tmp_path, "/var/run/x") == tmp_path / "run/x"
    assert in_root(tmp_path, "/up/etc/passwd") == tmp_path / "etc/passwd"
    assert in_root(tmp_path, "/var/run") == tmp_path / "var/run"


def test_the_key_follows_the_recipes_content_not_its_name(tmp_path):
    def key(workload, **plan):
        return make_recipe(Plan(guest="debian", **plan), read_workload(str(workload))).key

    (tmp_path / "copy.toml").write_text("# a comment\n" + read_workload("static").text)
    assert key(tmp_path / "copy.toml") == key("static")
    assert key("static", memory=512) == key("static")
    assert len({key("static"), key("static-prefork"), key("static", release="other")}) == 3


class Quiet(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def fedora(image, tmp_path_factory):
    work = tmp_path_factory.mktemp("fedora")
    key, other_key, icon = fedora_standin.build(
        cache.find(make_recipe(Plan(guest="debian"), read_workload("static"))).folder, work
    )
    with ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(Quiet, directory=work)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield SimpleNamespace(url=f"http://127.0.0.1:{server.server_port}", key=key, other_key=other_key, icon=icon)
        server.shutdown()


@pytest.fixture
def own_cache(tmp_path):
    return os.environ | {"KSMLAB_CACHE": str(tmp_path / "cache")}


def flags(fedora, key=None, folder="mirror"):
    source = ("--release", fedora_standin.RELEASE, "--mirror", f"{fedora.url}/{folder}", "--gpg-key", key or fedora.key)
    return "--guest", "fedora", "--accel", "tcg", *source


def cached(env):
    return json.loads(ksmlab("image", "list", "--json", env=env).stdout)


@pytest.mark.vm
def test_fedoras_layout_goes_through_real_dnf_to_a_guest_that_serves_the_icon(fedora, own_cache):
    inside = "curl -s $LAB_URL | sha256sum; curl -so /dev/null -w '%{http_code}' ${LAB_URL%/icons/*}/"
    done = ksmlab(
        "shell", "--vms", 1, *flags(fedora), "--workload", "static-prefork", "--", "sh", "-c", inside, env=own_cache
    )
    assert done.stdout == f"{hashlib.sha256(fedora.icon).hexdigest()}  -\n403"
    assert [image["guest"] for image in cached(own_cache)] == ["fedora"]
    ksmlab("image", "prune", "--all", env=own_cache)
    assert cached(own_cache) == []


@pytest.mark.vm
def test_a_bad_signature_fails_the_build(fedora, own_cache):
    error = ksmlab("image", "build", *flags(fedora, key=fedora.other_key), env=own_cache, status=1).stderr
    assert "a signature of Fedora" in error
    assert "gpg_key" in error
    assert cached(own_cache) == []


@pytest.mark.vm
@pytest.mark.parametrize(
    ("package", "cause"),
    [
        ("refuses", "a script of Fedora 44's package refuses"),
        ("spoils-modules", "depmod found no dependencies among the modules .* cannot read the .ko.xz files"),
    ],
)
def test_a_build_that_fails_after_the_key_was_imported_names_its_own_cause(fedora, own_cache, tmp_path, package, cause):
    (tmp_path / "mine.toml").write_text(f"path = '/'\n[fedora]\npackages = ['{package}']\nstart = 'true'")
    words = ("image", "build", *flags(fedora), "--workload", tmp_path / "mine.toml")
    error = ksmlab(*words, env=own_cache, status=1).stderr
    assert re.search(cause, error), error
    assert "gpg_key" not in error
    assert "booting" not in error
    assert cached(own_cache) == []


@pytest.mark.vm
def test_a_package_script_cannot_change_the_hosts_devices(fedora, tmp_path):
    plan = Plan(guest="fedora", release=fedora_standin.RELEASE, mirror=f"{fedora.url}/mirror", gpg_key=str(fedora.key))
    recipe = make_recipe(plan, read_workload("static"))
    recipe = recipe.model_copy(update={"stack": Stack(packages=["meddles"], start="-")})
    argv = ["unshare", "--mount", "sh", "-ec", WITH_A_DECOY_DEV, tmp_path / "dev", sys.executable, "-c", INSTALL]
    assert fedora_standin.run(*argv, tmp_path / "root", recipe.model_dump_json(), cwd=ROOT) == "600\n"
    assert (tmp_path / "root/meddled").read_text() == "1\n"


@pytest.mark.vm
def test_fedora_out_of_reach_names_debian_and_substitutes_nothing(fedora, own_cache):
    error = ksmlab("image", "build", *flags(fedora, folder="nothing"), env=own_cache, status=1).stderr
    assert "could not be fetched" in error
    assert "--guest debian" in error
    assert cached(own_cache) == []


@pytest.mark.vm
@pytest.mark.parametrize(
    ("section", "named"),
    [
        ("packages = ['no-such-package']\nstart = 'true'", ["has no package 'no-such-package'"]),
        ("start = 'echo my own last words; exit 3'", ["web1: the server exited with status 3", "my own last words"]),
        pytest.param(
            "start = 'x=x; while :; do x=$x$x; done'", ["web1 ran out of memory", "--memory"], marks=pytest.mark.long
        ),
    ],
    ids=["package", "start", "memory"],
)
def test_a_workload_that_fails_is_named_with_its_log(fedora, own_cache, tmp_path, section, named):
    (tmp_path / "mine.toml").write_text(f"path = '/'\n[fedora]\n{section}")
    error = ksmlab(
        "image", "build", *flags(fedora), "--workload", tmp_path / "mine.toml", env=own_cache, status=1
    ).stderr
    for text in named:
        assert text in error
    assert cached(own_cache) == []


@pytest.mark.vm
@pytest.mark.needs("mmdebstrap")
def test_a_killed_build_leaves_nothing_that_looks_finished(own_cache, tmp_path):
    before = host_state()
    with started("image", "build", "--guest", "debian", log=tmp_path / "log", env=own_cache) as child:
        installer = until(lambda: descendants(child, "apt-get") and descendants(child, "mmdebstrap"), child=child)[0][0]
        child.kill()
    until(lambda: host_state() == before and not installer.is_running(), 30)
    assert cached(own_cache) == []
    ksmlab("image", "prune", env=own_cache)
    assert [path.name for path in Path(own_cache["KSMLAB_CACHE"]).iterdir()] == ["lock"]
