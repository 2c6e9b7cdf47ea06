import json
import os
import shutil
import subprocess

import pytest

from tests.support import ROOT

pytestmark = [pytest.mark.system, pytest.mark.needs("vagrant")]

# Stands in for Vagrant and for the outer host's CPU, and prints each setting that the Vagrantfile makes.
RECORDER = """
require "json"
$settings = {}
class Recorder < BasicObject
  def method_missing(name, *values)
    $settings[name] = values.last
    yield self if ::Kernel.block_given?
    self
  end
end
Vagrant = Recorder.new
def File.read(_path) = "flags : #{ARGV[1]}"
load ARGV[0]
puts $settings.to_json
"""


def settings(cpu_flags):
    argv = ["ruby", "-e", RECORDER, ROOT / "Vagrantfile", cpu_flags]
    return json.loads(subprocess.run(argv, check=True, stdout=subprocess.PIPE, timeout=60).stdout)


def test_vagrant_accepts_the_vagrantfile(tmp_path):
    shutil.copy(ROOT / "Vagrantfile", tmp_path)
    shutil.copytree(ROOT / "scripts", tmp_path / "scripts")
    env = os.environ | {"VAGRANT_HOME": str(tmp_path / "home"), "VAGRANT_CHECKPOINT_DISABLE": "1"}
    # libvirt's built-in mock, so that the provider's settings are checked without the host's libvirt.
    env |= {"LIBVIRT_DEFAULT_URI": "test:///default", "VAGRANT_DEFAULT_PROVIDER": "libvirt"}
    done = subprocess.run(["vagrant", "validate"], cwd=tmp_path, env=env, capture_output=True, text=True, timeout=300)
    assert "validated successfully" in done.stdout, done.stderr


def test_the_vm_has_four_cores_of_two_threads_in_one_socket():
    made = settings("vmx")
    assert made["cputopology"] == {"sockets": "1", "cores": "4", "threads": "2"}
    assert made["cpus="] == 8


@pytest.mark.parametrize(
    ("cpu_flags", "last_argument"),
    [("svm topoext perfctr_core", {"value": "host-x86_64-cpu.topoext=on"}), ("vmx xtopology", None)],
    ids=["AMD", "Intel"],
)
def test_only_amd_is_asked_for_topoext(cpu_flags, last_argument):
    assert settings(cpu_flags).get("qemuargs") == last_argument
