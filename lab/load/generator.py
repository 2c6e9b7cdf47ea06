"""Run a load tool on this host, inside the lab's network."""

import resource
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Protocol

from lab import process
from lab.host import sysfs
from lab.host.facts import version_in
from lab.load.reading import Reading
from lab.load.tools import EXTRA_OUTPUT, SAMPLES, LoadSpec, Tool
from lab.plan.values import spell_counts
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


def run_here(
    tool: Tool, job: LoadSpec, tick: Tick = lambda: None, prefix: Sequence[str] = (), parent: Path | None = None
) -> ToolRun:
    """Run the tool on this host, after the `prefix` of its command, in a new folder under `parent`."""
    command = tool.command(job)
    with tempfile.TemporaryDirectory(dir=parent, ignore_cleanup_errors=True) as folder:
        for name, text in command.files.items():
            Path(folder, name).write_text(text)
        cpu_before_s = children_cpu_s()
        child = process.spawn(
            [*prefix, *command.argv],
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            cwd=folder,
            # No proxy of the user's may come between the tool and the lab, and siege writes to its home.
            env={"HOME": "."},
            inherits=False,
        )
        status, output = collect(child, job.timeout_s, tick)
        cpu_s = children_cpu_s() - cpu_before_s
        output += f"\n{sysfs.text_of(Path(folder, EXTRA_OUTPUT))}\n"
        samples = sysfs.text_of(Path(folder, SAMPLES))
    return ToolRun(tool.read(job, status, output, samples), output, cpu_s, tool.threads(job))


@dataclass
class Local:
    """A generator on the lab's network, which keeps to its own CPUs."""

    box: Sandbox
    cpus: frozenset[int]

    @property
    def prefix(self) -> list[str]:
        return ["taskset", "--cpu-list", spell_counts(self.cpus), *self.box.enter()]

    def run(self, tool: Tool, job: LoadSpec, tick: Tick = lambda: None) -> ToolRun:
        return run_here(tool, replace(job, cpus=len(self.cpus)), tick, self.prefix, self.box.path(f"{LAB}/load"))
