"""Many hosts at once, through Ansible. The playbooks and roles are in ansible/."""

from lab import paths

PLAYBOOKS = paths.DATA / "ansible"
