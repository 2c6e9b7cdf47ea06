"""Every child process and every wait: argument lists, a fixed locale, a deadline, no orphans."""

import contextlib
import logging
import os
import select
import shlex
import shutil
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from pathlib import Path
from typing import Any, TypeVar

from lab import paths
from lab.errors import LabError

log = logging.getLogger(__name__)
T = TypeVar("T")
Item = TypeVar("Item")
Argv = Sequence[str | Path]
Child = subprocess.Popen[bytes]

_PIPES: dict[str, Any] = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
# Private mounts and a PID namespace: however the command ends, none of its mounts or children stay behind.
CONTAINED = ("unshare", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc", "--")


def search_path() -> str:
    # The system's folders come first, because virt-install and dnf need the system's Python.
    return f"/usr/sbin:/usr/bin:/sbin:/bin:{os.environ.get('PATH', '/usr/local/bin')}"


def which(program: str) -> str | None:
    return shutil.which(program, path=search_path())


def python_module(module: str) -> list[str]:
    """The command that runs one of the lab's own modules, whatever the working folder holds."""
    start = f"import runpy, sys; sys.path.append(sys.argv.pop(1)); runpy.run_module('{module}', run_name='__main__')"
    return [sys.executable, "-I", "-B", "-c", start, str(paths.PACKAGE.parent)]


def spawn(
    argv: Argv, *, env: Mapping[str, str] | None = None, inherits: bool = True, outlives: bool = False, **options: Any
) -> Child:
    """Start a child in its own session. The kernel kills it when this thread ends, unless it `outlives`.

    Its environment is `env`, on top of the user's if it `inherits` that.
    """
    words = [str(word) for word in argv]
    if which(words[0]) is None:
        raise LabError(f"{words[0]} is not installed", "run `ksmlab doctor`, which names the package")
    log.debug("%s", shlex.join(words))
    options = {"stdin": subprocess.DEVNULL, "start_new_session": True} | options
    return subprocess.Popen(
        words if outlives else ["setpriv", "--pdeathsig", "KILL", "--", *words],
        env={**(os.environ if inherits else {}), "LC_ALL": "C", "PATH": search_path(), **(env or {})},
        **options,
    )


def end(child: Child) -> None:
    """Kill a child with its process group, collect it and close its pipes."""
    if child.poll() is None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(child.pid, signal.SIGKILL)
        child.wait(timeout=60)
    for pipe in (child.stdin, child.stdout, child.stderr):
        if pipe is not None:
            with contextlib.suppress(OSError):
                pipe.close()


@contextlib.contextmanager
def running(argv: Argv, **options: Any) -> Iterator[Child]:
    """A child that ends with the block. Its streams are pipes, unless the options say otherwise."""
    child = spawn(argv, **_PIPES | options)
    try:
        yield child
    finally:
        end(child)


def next_line(child: Child, timeout_s: float = 120) -> bytes:
    """The line that a child prints next, as it does once it is ready. Empty if it ends first, or the time does."""
    assert child.stdout is not None
    return child.stdout.readline() if select.select([child.stdout], [], [], timeout_s)[0] else b""


def attempt(argv: Argv, *, timeout_s: float = 60, feed: bytes = b"", **options: Any) -> tuple[int, str, str]:
    """Run a command to its end; return its exit status, stdout and stderr."""
    with running(argv, **options) as child:
        try:
            out, err = child.communicate(feed, timeout=timeout_s)
        except subprocess.TimeoutExpired:
            raise LabError(f"no end after {timeout_s:g} s: {shlex.join(map(str, argv))}") from None
    return child.returncode, (out or b"").decode(errors="replace"), (err or b"").decode(errors="replace")


def run(argv: Argv, **options: Any) -> str:
    """Run a command that must succeed; return its stdout."""
    status, out, err = attempt(argv, **options)
    if status != 0:
        raise LabError(f"exit status {status} from: {shlex.join(map(str, argv))}\n{tail(err or out)}")
    return out


def tail(text: str, lines: int = 15) -> str:
    """The end of a log, indented for an error message."""
    kept = [line.rstrip() for line in text.splitlines() if line.strip()][-lines:]
    return "\n".join(f"  | {line[:300]}" for line in kept) or "  | (no output)"


def wait_for(what: str, probe: Callable[[], T | None], *, timeout_s: float, every_s: float = 0.02, fix: str = "") -> T:
    """Poll until `probe` returns something true."""
    deadline = time.monotonic() + timeout_s
    while not (result := probe()):
        if time.monotonic() > deadline:
            raise LabError(f"waited {timeout_s:g} s for {what}", fix)
        time.sleep(every_s)
    return result


def within(what: str, call: Callable[[], T], *, timeout_s: float) -> T:
    """Give a deadline to a blocking call that has none, by making it in a throw-away thread."""
    future: Future[T] = Future()

    def work() -> None:
        try:
            future.set_result(call())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=work, daemon=True).start()
    if not wait([future], timeout_s).done:
        raise LabError(f"waited {timeout_s:g} s for {what}")
    return future.result()


@contextlib.contextmanager
def repeating(call: Callable[[], None], every_s: float) -> Iterator[None]:
    """Make a call again and again, in a thread of its own, until the block ends."""
    over = threading.Event()

    def repeat() -> None:
        while not over.wait(every_s):
            call()

    thread = threading.Thread(target=repeat, daemon=True)
    thread.start()
    try:
        yield
    finally:
        over.set()
        thread.join()


def for_each(call: Callable[[Item], T], items: Iterable[Item], *, at_once: int) -> list[T]:
    """Call in threads. An error or an interrupt does not wait for the other calls, which end with the VMs."""
    pool = ThreadPoolExecutor(at_once)
    try:
        return list(pool.map(call, items))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
