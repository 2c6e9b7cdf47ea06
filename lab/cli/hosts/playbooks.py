"""ksmlab hosts playbooks"""

from lab.hosts import PLAYBOOKS


def playbooks() -> None:
    """Print the folder with the playbooks and roles, for use with plain ansible-playbook."""
    print(PLAYBOOKS)
