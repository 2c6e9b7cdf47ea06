"""Helpers that observe the product from outside, without using its code."""

import json
import os
import re
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import psutil

ROOT = Path(__file__).resolve().parent.parent
KSM = Path("/sys/kernel/mm/ksm")
JOURNAL = Path("/run/ksmlab/journal.json")
COMMAND = [sys.executable, str(ROOT / "bench.py")]
QUICK_PLAN = f"""
guest = "debian"
accel = "tcg"
pairing = "toggle"
fresh_fleets = false
huge_pages = false
cores = {min(2, psutil.cpu_count(logical=False))}
repeats = 1
seconds = 1
warmup_seconds = 1
warmup_limit_seconds = 1
guest_warmup_requests = 30
ramp_limit_seconds = 0
seed = 1
"""


def ksmlab(*words, status=0, command=COMMAND, **options):
    done = subprocess.run([*command, *map(str, words)], capture_output=True, text=True, timeout=1500, **options)
    assert "Traceback" not in done.stderr, done.stderr
    assert done.returncode == status, done.stdout + done.stderr
    return done


@contextmanager
def started(*words, log, command=COMMAND, **options):
    with log.open("w") as file:
        child = subprocess.Popen(
            [*command, *map(str, words)], stdin=subprocess.DEVNULL, stdout=file, stderr=file, **options
        )
    try:
        yield child
    finally:
        child.terminate()
        child.wait(120)
    assert "Traceback" not in log.read_text(), log.read_text()


def quick_plan(folder, extra=""):
    path = folder / "plan.toml"
    path.write_text(QUICK_PLAN + extra)
    return path


def until(probe, timeout_s=300, child=None):
    deadline = time.monotonic() + timeout_s
    cpu_s = time.process_time()
    while not (result := probe()):
        assert child is None or child.poll() is None, "the command ended before the awaited moment"
        assert time.monotonic() < deadline, "the awaited moment never came"
        # A slow probe must not take the CPU from what it waits for.
        time.sleep(max(0.02, 10 * (time.process_time() - cpu_s)))
        cpu_s = time.process_time()
    return result


def counter(name):
    return int((KSM / name).read_text())


def ksm_settings():
    names = ("run", "pages_to_scan", "sleep_millisecs", "smart_scan", "use_zero_pages", "max_page_sharing")
    names += ("advisor_mode", "advisor_target_scan_time")
    return {name: (KSM / name).read_text().strip() for name in names if (KSM / name).exists()}


def _belongs_to_another_run(process):
    """`make test-host` does not depend on this host's KSM, so it may run beside these tests."""
    this_run = {psutil.Process(), *psutil.Process().parents()}
    try:
        return any(parent.name() == "pytest" and parent not in this_run for parent in process.parents())
    except psutil.NoSuchProcess:
        return True


def host_state():
    ksmd = next(process for process in psutil.process_iter(["name"]) if process.info["name"] == "ksmd")
    lab_programs = ("qemu-system", "libvirtd", "unshare", "nsenter", "perf", "siege", "wrk")
    return {
        "settings": ksm_settings(),
        "ksmd_cpus": ksmd.cpu_affinity(),
        "pages_sharing": counter("pages_sharing"),
        "mounts": Path("/proc/self/mounts").read_text(),
        "interfaces": sorted(psutil.net_if_stats()),
        "processes": sorted(
            process.pid
            for process in psutil.process_iter(["name", "status"])
            if process.info["name"].startswith(lab_programs)
            and process.info["status"] != "zombie"
            and not _belongs_to_another_run(process)
        ),
        "journal": JOURNAL.exists(),
    }


def descendants(child, name):
    """The child's processes whose name starts so, each with its command line."""
    matches = []
    for process in psutil.Process(child.pid).children(recursive=True):
        try:
            if process.name().startswith(name) and process.status() != "zombie":
                matches.append((process, process.cmdline()))
        except psutil.Error:
            continue
    return matches


def guests(child):
    return {
        words[words.index("-name") + 1].split(",")[0].removeprefix("guest="): process
        for process, words in descendants(child, "qemu-system")
        if "-name" in words
    }


def is_mergeable(process):
    return bool(re.search(r"^VmFlags:.* mg", Path(f"/proc/{process.pid}/smaps").read_text(), re.MULTILINE))


def rows(run):
    path = run / "points.jsonl"
    lines = path.read_text().split("\n")[:-1] if path.exists() else []
    return [json.loads(line) for line in lines]


@contextmanager
def mergeable_stranger(content="b'x' * len(m)"):
    """A process that is not the lab's, with 64 mergeable pages."""
    code = (
        f"import mmap,sys; m=mmap.mmap(-1,64*4096,flags=mmap.MAP_PRIVATE); m.write({content});"
        "m.madvise(mmap.MADV_MERGEABLE); print(flush=True); sys.stdin.read()"
    )
    with subprocess.Popen([sys.executable, "-c", code], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as stranger:
        stranger.stdout.readline()
        yield stranger


@contextmanager
def terminal(folder, command):
    """An 80x24 tmux running the command; yields functions to read the screen and to press keys."""
    tmux = ["tmux", "-S", str(folder / "tmux"), "-f", os.devnull]
    subprocess.run(
        [*tmux, "new-session", "-d", "-x", "80", "-y", "24", f"trap : INT; {command}; echo status=$?; read x"],
        check=True,
        # When pytest runs on a terminal, readline exports that terminal's size.
        env={name: value for name, value in os.environ.items() if name not in ("LINES", "COLUMNS")},
    )
    try:
        yield (
            lambda: subprocess.run([*tmux, "capture-pane", "-p"], capture_output=True, text=True).stdout,
            lambda *keys: subprocess.run([*tmux, "send-keys", *keys], check=True),
        )
    finally:
        subprocess.run([*tmux, "kill-server"])
