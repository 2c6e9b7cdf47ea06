import json
import os
import subprocess

import pytest

from tests.support import COMMAND, host_state


def doctor(tmp_path, broken=()):
    """Without an image, and with some programs covered by one that is there but fails."""
    stand_in = tmp_path / "broken"
    stand_in.write_text("#!/bin/sh\necho this one is broken >&2; exit 1\n")
    stand_in.chmod(0o755)
    covers = "".join(f'mount --bind "$0" "$(command -v {name})" && ' for name in broken)
    argv = ["unshare", "--mount", "sh", "-c", covers + 'exec "$@"', stand_in, *COMMAND, "doctor", "--json"]
    env = os.environ | {"KSMLAB_CACHE": str(tmp_path / "cache"), "PATH": "/usr/sbin:/usr/bin:/sbin:/bin"}
    done = subprocess.run(argv, capture_output=True, text=True, env=env, timeout=600)
    answer = json.loads(done.stdout)
    assert done.returncode == (not answer["ready"])
    return answer["ready"], {line["name"]: line["detail"] for line in answer["requirements"] if not line["met"]}


@pytest.mark.vm
def test_doctor_passes_without_an_image_and_leaves_nothing(tmp_path):
    before = host_state()
    ready, unmet = doctor(tmp_path)
    assert ready, unmet
    assert host_state() == before


@pytest.mark.vm
def test_a_tool_that_is_there_but_does_not_work_is_found_out(tmp_path):
    ready, unmet = doctor(tmp_path, ["virt-install", "ab", "perf", "cpio"])
    broken = {name.split()[0] for name, detail in unmet.items() if "this one is broken" in detail}
    assert not ready
    assert broken >= {"virt-install", "ab", "perf", "an"}
