"""Start and talk to the processes that hold a lesson's pages."""

import json
import select
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from lab import interrupts, process
from lab.errors import LabError
from lab.host.custody import Custody

TIMEOUT_S = 120


@dataclass(frozen=True)
class Holder:
    child: process.Child

    def call(self, name: str, **arguments: Any) -> Any:
        requests, answers = self.child.stdin, self.child.stdout
        assert requests is not None and answers is not None
        requests.write(json.dumps({"call": name, **arguments}).encode() + b"\n")
        requests.flush()
        answer = answers.readline() if select.select([answers], [], [], TIMEOUT_S)[0] else b""
        if not answer:
            raise LabError(f"the lesson's worker process gave no answer to {name}", "check that the host has free RAM")
        return json.loads(answer)


@contextmanager
def start_holder(custody: Custody) -> Iterator[Holder]:
    with interrupts.Cleanup() as cleanup:
        child = process.spawn(
            process.python_module("lab.lessons.holder_process"), stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
        cleanup.callback(process.end, child)
        custody.own(child.pid)
        yield Holder(child)
