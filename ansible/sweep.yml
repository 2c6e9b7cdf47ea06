---
- name: Start the sweeps
  hosts: all
  gather_facts: false
  strategy: ansible.builtin.free
  any_errors_fatal: false
  tasks:
    - name: Start
      ansible.builtin.import_role:
        name: ksmlab_sweep
        tasks_from: start
      when: ksmlab_wanted

    # Following a host takes up a fork. With too few, that would keep other hosts from starting.
    - name: Collect at once
      ansible.builtin.import_role:
        name: ksmlab_sweep
        tasks_from: collect
      when: ksmlab_wanted and ansible_forks >= ansible_play_hosts_all | length

- name: Collect the runs that had to wait for a fork
  hosts: all
  gather_facts: false
  strategy: ansible.builtin.free
  any_errors_fatal: false
  tasks:
    - name: Collect
      ansible.builtin.import_role:
        name: ksmlab_sweep
        tasks_from: collect
      when: ksmlab_wanted and ansible_forks < ansible_play_hosts_all | length
