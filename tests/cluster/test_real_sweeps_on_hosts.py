"""`hosts sweep` with real Ansible, sshd and VMs. The hosts share one KSM, so only one can sweep at a time."""

import contextlib
import hashlib
import json
import signal
import subprocess
import sys
import tomllib

import psutil
import pytest

from lab.host import facts
from tests.cluster.testbed import DEAD, HOME
from tests.disks import building
from tests.support import JOURNAL, ROOT, host_state, ksmlab, quick_plan, rows, started, until

pytestmark = [pytest.mark.vm, pytest.mark.usefixtures("image")]
QUICK = {"ksmlab_python": sys.executable, "ksmlab_poll_seconds": 1}
SMALL = ("--vms", 1, "--ksm", "off,merged")


def vms_on(host):
    """VMs are in the sandbox's network, so they are vms by descent."""
    vms = []
    for parent in host.processes():
        try:
            vms += [child for child in parent.children(recursive=True) if child.name().startswith("qemu-system")]
        except psutil.Error:
            continue
    return vms


def job_of(host):
    return next(host.path(f"{HOME}/jobs").glob("*"), None)


def rows_on(host):
    return rows(job / "run") if (job := job_of(host)) else []


def has_ended(host):
    return (job_of(host) / "status").exists()


def test_a_plan_and_its_workload_travel_and_the_run_comes_back(bed, tmp_path):
    name = "../{{ 7*7 }}<b>"
    before = host_state()
    workload = tmp_path / "my site.toml"
    workload.write_text((ROOT / "images/workloads/static.toml").read_text() + "\n# mine\n")
    inventory = bed.inventory({name: bed.hosts[0], "dead": DEAD}, **QUICK)
    out = tmp_path / "deep/out"
    words = ("hosts", "sweep", quick_plan(tmp_path), "-i", inventory, "--out", out, "--workload", workload, *SMALL)
    done = ksmlab(*words, "--json", status=1, command=bed.command())

    answer = json.loads(done.stdout)
    (run,) = [path for path in out.iterdir() if path.is_dir()]
    assert list(answer["failed"]) == ["dead"]
    assert "unreachable" in answer["failed"]["dead"]
    assert list(answer["hosts"]) == [name]
    assert answer["hosts"][name]["saving"]["mib"] > 0
    assert f"{name}: [1/1, about" in done.stderr
    assert list(out.parent.iterdir()) == [out]
    assert (run / "workload.toml").read_text() == workload.read_text()
    assert (run / "report.html").exists()
    info = json.loads((run / "run.json").read_text())
    assert info["plan"]["workload"] == "my_site"
    assert info["commit"] == facts.commit()
    page = (out / "report.html").read_text()
    assert "../{{ 7*7 }}&lt;b&gt;" in page
    assert "No route to host" in page
    assert "emulated" in page
    assert not (job_of(bed.hosts[0]) / "plan").exists()
    assert host_state() == before


@pytest.mark.long
def test_a_second_host_refuses_and_a_sweep_outlives_its_connection_and_its_controller(bed, tmp_path):
    first, second = bed.hosts
    out = tmp_path / "out"
    log = tmp_path / "log"
    before = host_state()
    inventory = bed.inventory({"first": first, "second": second}, **QUICK, ksmlab_timeout_seconds=20)
    words = ("hosts", "sweep", quick_plan(tmp_path), "-i", inventory, "--out", out, *SMALL, "--repeats", 4)

    with started(*words, "--limit", "first", log=log, command=bed.command()) as child:
        until(lambda: vms_on(first), child=child)
        child.kill()
    until(lambda: all(process.name() == "ssh" for process in bed.controller.processes()), 30)

    with started(*words, log=log, command=bed.command()) as child:
        until(lambda: "first: [" in log.read_text() and "second: failed" in log.read_text(), child=child)
        bed.plug(first, "down")
        assert child.wait(120) == 1
    assert "first: its sweep is still running" in log.read_text()
    assert "first: unreachable" in log.read_text()
    assert "second: failed: KSM is host-wide" in log.read_text() or "another ksmlab" in log.read_text()
    until(lambda: has_ended(first))
    measured = rows_on(first)
    assert sum(row["valid"] for row in measured) == 8

    # Shared ssh connections would come back only after TCP's longest wait.
    for stale in bed.controller.processes():
        with contextlib.suppress(psutil.Error):
            stale.terminate()
    bed.plug(first, "up")
    answer = json.loads(ksmlab(*words, "--limit", "first", "--json", command=bed.command()).stdout)
    assert rows(out / "first") == measured
    assert answer["failed"] == {}
    assert "second" in (out / "report.html").read_text()
    assert answer["hosts"] == {"first": json.loads(ksmlab("report", out / "first", "--json").stdout)}

    bed.plug(first, "down")
    assert "collected earlier" in ksmlab(*words, "--limit", "first", command=bed.command()).stderr
    assert "repeats was 4 and is 5" in ksmlab(*words[:-1], 5, status=2, command=bed.command()).stderr
    assert host_state() == before


@pytest.mark.long
def test_ctrl_c_restores_the_hosts_a_hangup_does_not_stop_them_and_the_same_command_resumes(
    bed, tmp_path, odd_settings
):
    host = bed.hosts[0]
    out = tmp_path / "out"
    log = tmp_path / "log"
    before = host_state()
    inventory = bed.inventory({"live": host, "dead": DEAD}, **QUICK)
    # With fewer forks than hosts, all are started before any is followed.
    words = ("hosts", "sweep", quick_plan(tmp_path), "-i", inventory, "--out", out, *SMALL, "--repeats", 4, "-f", 1)

    with started(*words, log=log, command=bed.command()) as child:
        until(lambda: vms_on(host), child=child)
        child.send_signal(signal.SIGHUP)
        assert child.wait(60) == 130
        assert not has_ended(host)

    with started(*words, log=log, command=bed.command()) as child:
        until(lambda: "live: [" in log.read_text(), child=child)
        for connection in psutil.Process(host.pid).children():
            connection.terminate()
        seen = log.read_text().count("live: [")
        until(lambda: log.read_text().count("live: [") > seen and rows_on(host) and JOURNAL.exists(), child=child)
        child.send_signal(signal.SIGINT)
        assert child.wait(200) == 130
    printed = log.read_text()
    early = rows_on(host)
    assert host_state() == before
    assert 0 < sum(row["valid"] for row in early) < 8
    assert "Stopped and restored: live." in printed
    assert "dead: unreachable" in printed.partition("NOT known")[2]

    ksmlab(*words, "--limit", "live", command=bed.command())
    assert rows(out / "live")[0]["rps"] == early[0]["rps"]
    assert sum(row["valid"] for row in rows(out / "live")) == 8
    assert host_state() == before


@pytest.mark.long
def test_a_disk_travels_and_does_not_stay(bed, tmp_path):
    host = bed.hosts[0]
    disk = building.tiny(tmp_path / "my {{ disk }}.raw")
    flags = ("--disk", disk, "--port", 8080, "--path", "/index.html", "--memory", 160, *SMALL)
    words = ("hosts", "sweep", quick_plan(tmp_path), "-i", bed.inventory({"hv1": host}, **QUICK), *flags)
    assert "emulated" in ksmlab(*words, "--out", tmp_path / "out", command=bed.command()).stdout
    assert [row["guest"] for row in rows(tmp_path / "out/hv1") if row["valid"]] == ["disk", "disk"]
    assert hashlib.sha256(disk.read_bytes()).hexdigest() in (tmp_path / "out/hv1/run.json").read_text()
    assert [path for path in host.written() if path.endswith(".raw") or not path.startswith(HOME)] == []


@pytest.mark.long
def test_plain_ansible_playbook_sets_a_host_up_and_sweeps(bed, tmp_path):
    """The test hosts reach no package index, so they get a folder of wheels."""
    wanted = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    wheels = tmp_path / "wheels"
    download = [sys.executable, "-m", "pip", "download", "--quiet", "--only-binary=:all:", "--dest", wheels]
    subprocess.run([*download, "--constraint", ROOT / "constraints.txt", *wanted], check=True)
    environment = {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(wheels), "PYTHONDONTWRITEBYTECODE": "1"}
    host = bed.hosts[0]
    plan = quick_plan(bed.folder, 'vms = 1\nksm = "off,merged"\n')
    inventory = bed.inventory({"hv1": host}, ksmlab_environment=environment)
    playbook = f"{ksmlab('hosts', 'playbooks').stdout.strip()}/sweep.yml"
    variables = f"ksmlab_plan={plan.name} ksmlab_out=runs"
    ksmlab(playbook, "-i", inventory, "-e", variables, command=bed.command(f"{sys.prefix}/bin/ansible-playbook"))

    subprocess.run(["tar", "-xf", bed.folder / "runs/hv1.tar.gz", "--one-top-level"], cwd=tmp_path, check=True)
    assert json.loads(ksmlab("report", tmp_path / "hv1", "--json").stdout)["saving"]["mib"] > 0
    (version,) = host.path(f"{HOME}/versions").iterdir()
    assert (version / "lab/sweep/runner.py").read_text() == (ROOT / "lab/sweep/runner.py").read_text()
    assert list(version.glob(".venv/lib/*/site-packages/scipy"))
    assert not list(version.glob(".venv/bin/ansible*"))
    assert [path for path in host.written() if not path.startswith(HOME)] == []
