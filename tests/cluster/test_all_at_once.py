"""Real Ansible and sshd, with a stand-in for the sweep, because only one real sweep can run on a kernel."""

import json

import pytest

from tests.support import ROOT, ksmlab

pytestmark = [pytest.mark.kernel, pytest.mark.long]
# It ends only once all three have begun. The first to begin fails after writing its run.
STAND_IN = f"""#!/bin/sh
[ "$5" = sweep ] || exit 0
mkdir /var/tmp/first 2>/dev/null && status=1
for second in $(seq 100); do
    [ "$(ls ../../*/process | wc -l)" = 3 ] && break
    [ $second != 100 ] && sleep 1 || exit 3
done
cp -r {ROOT}/tests/samples/run-format-2/. "$7"
echo "error: {{{{ 7*7 }}}} broke" >&2
exit ${{status:-0}}
"""


def test_more_hosts_than_forks_all_sweep_at_once_as_root_through_become_and_one_fails_alone(bed, tmp_path):
    host = bed.hosts[0]
    python = bed.folder / "python"
    out = tmp_path / "out"
    python.write_text(STAND_IN)
    python.chmod(0o755)
    bed.add_visitor(host, root_password="sesame")
    inventory = bed.inventory(dict.fromkeys(["report.html", "a b", "a/b"], host), ksmlab_python=str(python))
    words = ("hosts", "sweep", "-i", inventory, "--out", out, "--forks", 2, "--json")
    login = ("-u", "visitor", "--become", "--become-method", "su", "-K")
    answer = json.loads(ksmlab(*words, *login, input="sesame\n", status=1, command=bed.command()).stdout)
    assert list(answer["failed"].values()) == ["{{ 7*7 }} broke"]
    assert len(answer["hosts"]) == 2
    assert len(list(out.glob("*/report.html"))) == 3
    assert "what it has measured" in (out / "report.html").read_text()

    answer = json.loads(ksmlab(*words, *login, input="sesame\n", command=bed.command()).stdout)
    assert answer["hosts"].keys() == {"report.html", "a b", "a/b"}
    assert len(list(out.glob("*/run.json"))) == 3
