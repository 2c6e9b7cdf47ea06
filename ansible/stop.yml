---
- name: Stop the sweeps and restore the hosts
  hosts: all
  gather_facts: false
  strategy: ansible.builtin.free
  any_errors_fatal: false
  tasks:
    - name: Stop
      ansible.builtin.import_role:
        name: ksmlab_sweep
        tasks_from: stop
      when: ksmlab_wanted
