"""The real programs against a server on loopback that answers rightly, or wrongly and fast."""

import itertools
import os
import subprocess
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from lab.load.tools import EXTRA_OUTPUT, TOOLS, LoadSpec

pytestmark = pytest.mark.system
EACH_TOOL = [pytest.param(name, marks=pytest.mark.needs(name)) for name in TOOLS]
SIZE = 3000
# On any host, 100 requests from two clients then last for several of the 10 ms ticks of siege's clock.
REPLY_DELAY_S = 0.001


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    wbufsize = 65536
    served = itertools.count()

    def do_GET(self):
        time.sleep(REPLY_DELAY_S)
        status = {"/503": 503, "/302": 302}.get(self.path, 200)
        size = 100 if self.path == "/short" or (self.path == "/mixed" and next(self.served) % 2) else SIZE
        self.send_response(status)
        self.send_header("Content-Length", str(size))
        self.send_header("Connection", "close" if self.close_connection else "Keep-Alive")
        self.end_headers()
        self.wfile.write(b"x" * size)

    def log_message(self, *_):
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 64

    def handle_error(self, *_):
        """A timed run hangs up on the requests under way."""


@pytest.fixture(scope="module")
def url():
    with Server(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def load(name, url, folder, **options):
    # siege's timed runs can hang as they cancel their threads, which a sweep answers with a retry.
    limit = {"seconds": 1} if name == "wrk" else {"requests": 100}
    job = LoadSpec(url, 2, reply_bytes=SIZE, **limit, **options)
    command = TOOLS[name].command(job)
    for file, text in command.files.items():
        (folder / file).write_text(text)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    done = subprocess.run(
        command.argv, cwd=folder, env={"HOME": ".", "PATH": os.environ["PATH"]}, text=True, timeout=60, **pipes
    )
    extra = (folder / EXTRA_OUTPUT).read_text() if (folder / EXTRA_OUTPUT).exists() else ""
    return TOOLS[name].read(job, done.returncode, done.stdout + extra)


@pytest.mark.parametrize("keep_alive", [False, True])
@pytest.mark.parametrize("name", EACH_TOOL)
def test_right_replies_are_valid(name, keep_alive, url, tmp_path):
    reading = load(name, f"{url}/ok", tmp_path, keep_alive=keep_alive)
    assert reading.problems == []
    assert reading.rps > 0
    assert reading.complete > 10
    assert (reading.failed, reading.non_2xx) == (0, 0)


@pytest.mark.parametrize("path", ["/503", "/short", "/mixed"])
@pytest.mark.parametrize("name", EACH_TOOL)
def test_fast_wrong_replies_are_not(name, path, url, tmp_path):
    reading = load(name, url + path, tmp_path)
    assert reading.problems
    assert "too short" not in " ".join(reading.problems)


def test_ab_gives_percentiles_finer_than_a_millisecond(url, tmp_path):
    reading = load("ab", f"{url}/ok", tmp_path)
    assert any(value % 1 for value in (reading.p50_ms, reading.p90_ms, reading.p99_ms))
