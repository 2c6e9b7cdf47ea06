"""Run a load tool on this host, inside the lab's network."""

import resource
import subprocess
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Protocol

from lab import process
from lab.host import sysfs
from lab.host.facts import version_in
from lab.load.reading import Reading
from lab.load.tools import EXTRA_OUTPUT, SAMPLES, LoadSpec, Tool
from lab.sandbox.namespaces import LAB, Sandbox

TICK_S = 0.25
TIMED_OUT = 124
Tick = Callable[[], None]


@dataclass(frozen=True)
class ToolRun:
    reading: Reading
    output: str
    cpu_s: float | None
    # The tool could have kept this many CPUs busy.
    threads: int
    relay_cpu_s: float | None = None


class Generator(Protocol):
    def run(self, tool: Tool, job: LoadSpec, tick: Tick = ...) -> ToolRun:
        """Run the job to its end, calling `tick` four times a second meanwhile."""


def collect(child: process.Child, timeout_s: float, tick: Tick) -> tuple[int, str]:
    """Wait for a child, and return its exit status and output. At the deadline it is killed, as the output says."""
    deadline = time.monotonic() + timeout_s
    try:
        while True:
            try:
                output = child.communicate(timeout=TICK_S)[0]
                return child.returncode, output.decode(errors="replace")
            except subprocess.TimeoutExpired as running:
                if time.monotonic() > deadline:
                    so_far = (running.output or b"").decode(errors="replace")
                    return TIMED_OUT, f"{so_far}\nstopped after {timeout_s:.0f} s without an end\n"
            tick()
    finally:
        process.end(child)


def local_version(tool: Tool) -> str | None:
    # The tool gets a home of its own, because siege writes there even when it is only asked for its version.
    with tempfile.TemporaryDirectory() as home:
        _, out, err = process.attempt([tool.name, tool.version_flag], timeout_s=60, env={"HOME": home})
    return version_in(out + err)


def children_cpu_s() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


@dataclass
class Local:
    box: Sandbox
    cpus: frozenset[int]

    def run(self, tool: Tool, job: LoadSpec, tick: Tick = lambda: None) -> ToolRun:
        job = replace(job, cpus=len(self.cpus))
        command = tool.command(job)
        with tempfile.TemporaryDirectory(dir=self.box.path(f"{LAB}/load"), ignore_cleanup_errors=True) as folder:
            for name, text in command.files.items():
                Path(folder, name).write_text(text)
            cpu_before_s = children_cpu_s()
            child = process.spawn(
                ["taskset", "--cpu-list", sysfs.spell_cpus(self.cpus), *self.box.enter(), *command.argv],
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                cwd=folder,
                # No proxy of the user's may come between the tool and the lab, and siege writes to its home.
                env={"HOME": "."},
                inherits=False,
            )
            status, output = collect(child, job.timeout_s, tick)
            cpu_s = children_cpu_s() - cpu_before_s
            output += f"\n{sysfs.optional(Path(folder, EXTRA_OUTPUT)) or ''}\n"
            samples = sysfs.optional(Path(folder, SAMPLES)) or ""
        return ToolRun(tool.read(job, status, output, samples), output, cpu_s, tool.threads(job))
