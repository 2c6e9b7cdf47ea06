"""Set-up's account of an installation, on a host that is a folder."""

import subprocess

import pytest

from tests.support import ROOT

SYSTEMCTL = """
[ "$1" != list-units ] || exec ls active
action=$2
shift 2
for unit; do
    case $action in stop) rm "active/$unit" ;; disable) rm "links/multi-user.target.wants/$unit" ;; esac
done
"""
SCRIPT = """
. "$0/scripts/setup/changes.sh"
manager=apt ksm_folder=ksm unit_links=links unit_files=units
ship() { for unit; do touch "units/$unit"; done; }
start() { for unit; do touch "active/$unit"; ln -s "$PWD/units/$unit" links/multi-user.target.wants; done; }
eval "$1"
note_host notes/before
eval "$2"
account_for_changes notes
"""


@pytest.fixture
def install(tmp_path, programs):
    for folder in ("ksm", "units", "active", "notes", "links/multi-user.target.wants"):
        (tmp_path / folder).mkdir(parents=True)
    for name, value in {"run": 0, "sleep_millisecs": 20, "pages_shared": 0}.items():
        (tmp_path / "ksm" / name).write_text(f"{value}\n")
    (tmp_path / "dpkg").write_text("installed libc6 1\ninstalled make 1\nconfig-files libfdt1 1\n")
    programs({"systemctl": SYSTEMCTL, "dpkg-query": "cat dpkg"})

    def run(effects, *, before=""):
        argv = ["sh", "-euc", SCRIPT, ROOT, before, effects]
        return subprocess.run(argv, cwd=tmp_path, check=True, stdout=subprocess.PIPE, text=True).stdout

    return run


def test_dependencies_and_upgrades_are_listed(install):
    said = install("printf 'installed %s\\n' 'libc6 2' 'make 1' 'libfdt1 1' 'qemu 1' >dpkg")
    assert "with dependencies (2): libfdt1 qemu\n" in said
    assert "packages upgraded: libc6\n" in said
    assert "units enabled: none" in said
    assert "took back" not in said


def test_new_daemons_that_the_lab_does_not_need_are_taken_back_and_others_are_named(install, tmp_path):
    units = "libvirtd.service virtlogd.socket libvirt-guests.service logrotate.timer"
    said = install(f"ship {units}; start {units}")
    left, taken_back = said.split("took back")
    assert "units enabled: logrotate.timer\n  units started: logrotate.timer\n" in left
    assert " ".join(taken_back.split()).count("libvirt-guests.service libvirtd.service virtlogd.socket") == 2
    assert [path.name for path in (tmp_path / "active").iterdir()] == ["logrotate.timer"]


def test_a_unit_that_the_host_already_had_is_left_alone(install):
    said = install("start libvirtd.service", before="ship libvirtd.service ssh.service; start ssh.service")
    assert "units enabled: libvirtd.service\n  units started: libvirtd.service\n" in said
    assert "took back" not in said


def test_ksm_is_put_back_when_a_new_unit_turned_it_on(install, tmp_path):
    said = install("ship qemu-kvm.service; start qemu-kvm.service; echo 1 >ksm/run; echo 200 >ksm/sleep_millisecs")
    assert "set KSM's: sleep_millisecs=200 run=1" in said
    assert "by any program: none" in said
    assert [(tmp_path / "ksm" / name).read_text() for name in ("run", "sleep_millisecs")] == ["0\n", "20\n"]


def test_somebody_elses_change_to_ksm_is_named_and_kept(install, tmp_path):
    assert "by any program: run=1" in install("echo 1 >ksm/run")
    assert (tmp_path / "ksm/run").read_text() == "1\n"
