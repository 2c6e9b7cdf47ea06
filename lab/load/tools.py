"""ab, siege and wrk behind one interface: the command for a job, and the checked reading of its output."""

import math
import re
from abc import ABC, abstractmethod
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from lab import process
from lab.load.parse import parse
from lab.load.reading import Reading

HERE = Path(__file__).parent
# A tool may leave this file in its folder, and the generator appends it to the output.
EXTRA_OUTPUT = "percentiles.csv"
_PERCENTILES = "Percentage served,"
# A tool may leave every request's latency in this file. It is read, but is too large to keep.
SAMPLES = "samples.tsv"


@dataclass(frozen=True)
class LoadSpec:
    url: str
    concurrency: int
    seconds: int | None = None
    requests: int | None = None
    keep_alive: bool = False
    # This is None where replies may differ in length.
    reply_bytes: int | None = None
    cpus: int = 1
    samples: bool = False

    @property
    def timeout_s(self) -> float:
        """A counted job is given up below 10 requests a second."""
        return 60 + (self.seconds or (self.requests or 0) / 10)


@dataclass(frozen=True)
class Command:
    argv: list[str]
    files: dict[str, str] = field(default_factory=dict)


class Tool(ABC):
    name: str
    version_flag: str
    # Not every tool can stop after a number of requests.
    counts = True
    # This is the shortest run that the tool's clock measures well.
    shortest_s = 1.0

    @abstractmethod
    def command(self, job: LoadSpec) -> Command: ...

    @abstractmethod
    def _check(self, job: LoadSpec, reading: Reading, output: str) -> None:
        """Add what this tool's own summary leaves out, above all replies of the wrong length."""

    def threads(self, job: LoadSpec) -> int:
        return 1

    def _samples(self, text: str, output: str) -> Counter[float]:
        return Counter()

    def read(self, job: LoadSpec, status: int, output: str, samples: str = "") -> Reading:
        """Read the tool's output, and note everything that speaks against it."""
        readings = parse(output.partition(_PERCENTILES)[0], self.name)
        reading = max(readings, key=lambda candidate: candidate.rps is not None, default=Reading(self.name))
        if "Cannot assign requested address" in output or "Address already in use" in output:
            reading.complaints.append("the load generator ran out of ports")
        if status != 0:
            last_line = process.tail(output, 1).removeprefix("  | ")
            reading.complaints.append(f"{self.name} exited with status {status}: {last_line}")
        if reading.rps is not None:
            self._check(job, reading, output)
            reading.samples = self._samples(samples, output)
            if job.requests and (reading.complete or 0) < job.requests:
                reading.complaints.append(f"only {reading.complete} of {job.requests} requests completed")
        return reading


def _exact_percentiles(output: str) -> dict[int, float]:
    """Read the table that ab writes with -e, which has the latency of each percentile from 0 to 100."""
    exact = {int(percent): float(ms) for percent, ms in re.findall(r"^(\d+),(\d+\.\d+)$", output, re.MULTILINE)}
    if exact.keys() >= set(range(101)):
        # With 50 requests or fewer, ab reads the top percentiles from beyond its last request. They are the longest.
        for percent in range(1, 100):
            if not exact[percent - 1] <= exact[percent] <= exact[100]:
                exact[percent] = exact[100]
    return exact


class Ab(Tool):
    name = "ab"
    version_flag = "-V"
    shortest_s = 0.0

    def command(self, job: LoadSpec) -> Command:
        # With -r a reset connection is one failed request, and not the end of the run.
        argv = ["ab", "-q", "-r", "-c", str(job.concurrency)]
        if job.seconds:
            # -t resets -n to 50,000, so -n must follow it. ab reserves memory for every request that it may make.
            argv += ["-t", str(job.seconds), "-n", str(min(job.seconds * 200_000, 40_000_000))]
        else:
            argv += ["-n", str(job.requests)]
        if job.keep_alive:
            argv.append("-k")
        if job.reply_bytes is None:
            argv.append("-l")
        argv += ["-e", EXTRA_OUTPUT]
        if job.samples:
            argv += ["-g", SAMPLES]
        return Command([*argv, job.url])

    def _samples(self, text: str, output: str) -> Counter[float]:
        """Recover each request's latency to a fraction of a millisecond.

        ab lists the requests in order of latency, but in whole milliseconds. So each is interpolated between the
        two exact percentiles round its rank, and held to within half a millisecond of its listed value.
        """
        samples: Counter[float] = Counter()
        exact = _exact_percentiles(output)
        if not exact.keys() >= set(range(101)):
            return samples
        listed = re.findall(r"\t(\d+)\t\d+$", text, re.MULTILINE)
        for rank, whole_ms in enumerate(map(int, listed)):
            percent, part = divmod(100 * rank, len(listed))
            between = exact[percent] + (exact[percent + 1] - exact[percent]) * part / len(listed)
            samples[round(min(max(between, whole_ms - 0.5), whole_ms + 0.5), 3)] += 1
        return samples

    def _check(self, job: LoadSpec, reading: Reading, output: str) -> None:
        # ab compares lengths only with its first reply, right or wrong.
        length = reading.fields.get("length")
        if job.reply_bytes is not None and length != job.reply_bytes:
            reading.complaints.append(f"replies had the wrong length: {length or 0:.0f} bytes, not {job.reply_bytes}")
        if job.keep_alive and not reading.fields.get("kept_alive"):
            reading.complaints.append("the server kept no connection alive")
        # The summary has whole milliseconds only.
        exact = _exact_percentiles(output)
        if exact.keys() >= {50, 90, 99}:
            reading.p50_ms = exact[50]
            reading.p90_ms = exact[90]
            reading.p99_ms = exact[99]


class Siege(Tool):
    name = "siege"
    version_flag = "--version"

    def threads(self, job: LoadSpec) -> int:
        return min(job.cpus, job.concurrency)

    def command(self, job: LoadSpec) -> Command:
        if job.seconds:
            limit = f"--time={job.seconds}S"
        else:
            limit = f"--reps={math.ceil((job.requests or 0) / job.concurrency)}"
        siegerc = (HERE / "siegerc").read_text().format(connection="keep-alive" if job.keep_alive else "close")
        argv = ["siege", "--rc=siegerc", "--benchmark", "--json-output", f"--concurrent={job.concurrency}", limit]
        return Command([*argv, job.url], {"siegerc": siegerc})

    def _check(self, job: LoadSpec, reading: Reading, output: str) -> None:
        complete = reading.complete or 0
        if "successful" in reading.fields:
            reading.non_2xx = max(0, complete - int(reading.fields["successful"]))
        if job.reply_bytes is not None:
            # siege gives only a total, in hundredths of a MiB, which may include the replies under way at the end.
            excess_bytes = reading.fields.get("megabytes", 0) * 2**20 - complete * job.reply_bytes
            if abs(excess_bytes) > 0.006 * 2**20 + job.reply_bytes * (job.concurrency + complete * 1e-6):
                reading.complaints.append(f"replies had the wrong length: not {job.reply_bytes} bytes each")


class Wrk(Tool):
    name = "wrk"
    version_flag = "--version"
    counts = False

    def threads(self, job: LoadSpec) -> int:
        # wrk rounds the connections down to a multiple of its threads.
        return max(count for count in range(1, job.cpus + 1) if job.concurrency % count == 0)

    def command(self, job: LoadSpec) -> Command:
        argv = ["wrk", f"-t{self.threads(job)}", f"-c{job.concurrency}", f"-d{job.seconds}s", "--timeout=30s"]
        argv += ["--latency", "--script=check.lua"]
        if not job.keep_alive:
            argv.append("--header=Connection: close")
        expected = "any" if job.reply_bytes is None else str(job.reply_bytes)
        script = (HERE / "check.lua").read_text()
        if job.samples:
            script += (HERE / "samples.lua").read_text()
        return Command([*argv, job.url, "--", expected], {"check.lua": script})

    def _samples(self, text: str, output: str) -> Counter[float]:
        rows = re.findall(r"^(\d+)\t(\d+)$", text, re.MULTILINE)
        return Counter({int(microseconds) / 1000: int(count) for microseconds, count in rows})

    def _check(self, job: LoadSpec, reading: Reading, output: str) -> None:
        checked = re.search(r"checked: (\d+) not 2xx, (\d+) of the wrong length", output)
        if checked is None:
            reading.complaints.append("wrk did not run the script that checks the replies")
            return
        reading.non_2xx, reading.wrong_length = map(int, checked.groups())


TOOLS: dict[str, Tool] = {tool.name: tool for tool in (Ab(), Siege(), Wrk())}
