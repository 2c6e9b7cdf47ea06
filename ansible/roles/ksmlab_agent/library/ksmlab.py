"""Run one of ksmlab's steps on a host, from code that is gone when the step ends."""

import base64
import shutil
import signal
import sys
import tempfile
from pathlib import Path

from ansible.module_utils.basic import AnsibleModule

DOCUMENTATION = """
module: ksmlab
short_description: Take one of ksmlab's steps on a host
description: The roles ksmlab_inspect and ksmlab_sweep are the interface; this module is theirs.
options:
  step: {description: What to do., type: str, required: true, choices: [inspect, prepare, start, pack, stop]}
  estimate: {description: Whether to predict the saving., type: bool, default: false}
  job: {description: The sweep's folder on the host., type: path}
  plan: {description: The plan's file in that folder or a shipped plan's name., type: str}
  files: {description: The files that will be put beside the plan., type: list, elements: str, default: []}
  python: {description: A Python that has ksmlab's dependencies already., type: str, default: ""}
  code: {description: The action plugin fills this in., type: str}
"""


def leave_nothing_if_cut_off(module):
    """Make sure that no file stays on the host if the controller is interrupted or the connection hangs up."""
    if Path(module.tmpdir).name.startswith("ansible-tmp-"):
        shutil.rmtree(module.tmpdir, ignore_errors=True)
    signal.signal(signal.SIGHUP, lambda *_: sys.exit(1))


def main():
    module = AnsibleModule(
        argument_spec={
            "step": {"required": True, "choices": ["inspect", "prepare", "start", "pack", "stop"]},
            "estimate": {"type": "bool", "default": False},
            "job": {"type": "path"},
            "plan": {},
            "files": {"type": "list", "elements": "str", "default": []},
            "python": {"default": ""},
            # The code is no secret, but it is too long for the host's system log.
            "code": {"no_log": True},
        },
        supports_check_mode=True,
    )
    if module.check_mode and module.params["step"] != "inspect":
        module.fail_json(msg="a sweep has no check mode\n  fix: use `ksmlab hosts sweep --dry-run`")
    if sys.platform != "linux" or sys.version_info < (3, 9):
        module.fail_json(msg="this needs Linux with Python 3.9 or later\n  fix: set ansible_python_interpreter")
    leave_nothing_if_cut_off(module)
    code = base64.b64decode(module.params["code"])
    with tempfile.TemporaryFile() as file:
        file.write(code)
        file.flush()
        sys.path.insert(0, f"/proc/self/fd/{file.fileno()}")
        from lab.cluster.remote.agent import act

        result = act(module.params, code)
    if result.pop("failed", False):
        module.fail_json(**result)
    module.exit_json(**result)


if __name__ == "__main__":
    main()
