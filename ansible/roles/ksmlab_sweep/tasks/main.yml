---
- name: Start the sweep
  ansible.builtin.import_tasks: start.yml

- name: Collect the run
  ansible.builtin.import_tasks: collect.yml
