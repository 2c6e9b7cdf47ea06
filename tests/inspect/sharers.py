"""Processes with known memory, and what the kernel says of them, seen without the product's code."""

import ctypes
import re
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from tests.support import KSM, counter, ksm_settings, until

QEMU = "/usr/bin/qemu-system-x86_64"
_PRELUDE = """
import ctypes, mmap, os, random, sys
MIB = 1 << 20
libc = ctypes.CDLL(None)
def pattern(seed, mib):
    return random.Random(seed).randbytes(mib * MIB)
def address(area):
    return ctypes.addressof(ctypes.c_char.from_buffer(area))
def hold(content, mib=None, huge=False):
    area = mmap.mmap(-1, mib * MIB if mib else len(content), flags=mmap.MAP_PRIVATE)
    area.madvise(mmap.MADV_HUGEPAGE if huge else mmap.MADV_NOHUGEPAGE)
    area.madvise(mmap.MADV_MERGEABLE)
    area.write(content)
    held.append(area)
    return area
def fork():
    if os.fork() == 0:
        sys.stdin.read()
        os._exit(0)
held = []
"""
_WAIT = "\nprint(flush=True); sys.stdin.read()\nwhile True:\n try: os.wait()\n except ChildProcessError: break"


@contextmanager
def holder(code, called=sys.executable):
    """A process that has run the code, and holds its memory until the block ends."""
    argv = [called, "-S", "-c", _PRELUDE + code + _WAIT]
    with subprocess.Popen(argv, executable=sys.executable, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:
        assert child.stdout.readline(), "the holder failed"
        yield child


def _no_huge_pages():
    """Huge pages of zeros can take ksmd a pass each."""
    ctypes.CDLL(None).prctl(41, *map(ctypes.c_ulong, (1, 0, 0, 0)))


@contextmanager
def paused_qemu(*words, called=QEMU):
    """With 32 MiB of RAM, all of it resident unless the words bring their own backend."""
    ram = ["-m", "32"] + ["-mem-prealloc"] * ("-object" not in words)
    argv = [called, "-S", "-nodefaults", "-display", "none", "-accel", "tcg,tb-size=4", "-qmp", "stdio", *ram, *words]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    with subprocess.Popen(argv, executable=QEMU, preexec_fn=_no_huge_pages, **pipes) as child:
        try:
            # QEMU answers a command only once the machine is built.
            child.stdin.write(b'{"execute": "qmp_capabilities"}\n')
            assert any(b"return" in line for line in child.stdout), "QEMU did not start"
            yield child
        finally:
            child.kill()


def mergeable_mib(pids, field):
    """A field of smaps, summed over the processes' mergeable mappings."""
    smaps = "".join(Path(f"/proc/{pid}/smaps").read_text(errors="replace") for pid in pids)
    mappings = re.findall(rf"^{field}: +(\d+) kB.*?^VmFlags:([^\n]*)", smaps, re.MULTILINE | re.DOTALL)
    return sum(int(kib) for kib, flags in mappings if "mg" in flags.split()) / 1024


@contextmanager
def ksm_set(**settings):
    """KSM stopped and ready to scan flat out; afterwards unmerged, and as it was."""
    before = ksm_settings()
    wanted = {"run": 0, "pages_to_scan": 20000, "sleep_millisecs": 0, "smart_scan": 0} | settings
    wanted = {name: value for name, value in wanted.items() if name in before}
    try:
        (KSM / "run").write_text("2")
        for name, value in wanted.items():
            (KSM / name).write_text(str(value))
        yield
    finally:
        (KSM / "run").write_text("2")
        for name in reversed(wanted):
            (KSM / name).write_text(before[name])


def merge(passes=4):
    first = counter("full_scans")
    (KSM / "run").write_text("1")
    until(lambda: counter("full_scans") >= first + passes)
    (KSM / "run").write_text("0")
