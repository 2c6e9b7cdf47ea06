"""Give the module of the same name the code of the ksmlab that these roles came with."""

import base64
import importlib.util
import sys
from pathlib import Path

from ansible.errors import AnsibleActionFail
from ansible.plugins.action import ActionBase


def _import_lab():
    """Import `lab` by its path, since Ansible may run under a Python that has no ksmlab, or another one."""
    candidates = (folder / "lab/__init__.py" for folder in Path(__file__).resolve().parents)
    package = next((path for path in candidates if path.is_file()), None)
    if package is None:
        raise AnsibleActionFail("these roles work only in place: add their folder to roles_path instead of copying it")
    spec = importlib.util.spec_from_file_location("lab", package)
    sys.modules["lab"] = importlib.util.module_from_spec(spec)
    sys.dont_write_bytecode = True
    spec.loader.exec_module(sys.modules["lab"])


class ActionModule(ActionBase):
    def run(self, tmp=None, task_vars=None):
        result = super().run(tmp, task_vars)
        _import_lab()
        from lab.cluster import names, release

        code = base64.b64encode(release.pack(installable=self._task.args.get("step") == "start")).decode()
        try:
            result |= self._execute_module("ksmlab", self._task.args | {"code": code}, task_vars=task_vars)
        finally:
            self._remove_tmp_path(self._connection._shell.tmpdir)
        # The file's name is set last, so that a host has no say in where its files go.
        return result | {"file_name": names.folder_name(task_vars["inventory_hostname"])}
