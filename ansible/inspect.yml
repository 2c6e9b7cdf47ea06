---
- name: Inspect KSM
  hosts: all
  gather_facts: false
  strategy: ansible.builtin.free
  any_errors_fatal: false
  roles:
    - ksmlab_inspect
  tasks:
    - name: Show what was found
      ansible.builtin.debug:
        var: ksmlab_inspected.survey
