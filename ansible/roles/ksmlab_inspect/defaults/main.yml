---
ksmlab_estimate: false
# A host that hangs is given up after this long. An estimate reads all of the VMs' RAM.
ksmlab_timeout_seconds: "{{ 7200 if ksmlab_estimate | bool else 120 }}"
# Ansible would leave its own default, ~/.ansible/tmp, behind.
ansible_remote_tmp: /tmp
