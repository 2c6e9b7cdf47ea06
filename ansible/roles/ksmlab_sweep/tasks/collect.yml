---
# This uses the shell and not a module, because starting Python for every poll would disturb the measurement.
- name: Follow the sweep
  ansible.builtin.raw: >-
    cd {{ ksmlab_job_folder | quote }} || exit 1;
    flock -s -w {{ ksmlab_poll_seconds | int }} -E {{ ksmlab_still_running }} lock true; status=$?;
    tail -c 4000 log | grep -a '^[^ ]' | tail -n 1; exit $status
  args:
    executable: /bin/sh
  vars:
    # Among thousands of polls, one lost connection must not give the host up.
    ansible_ssh_retries: 5
  register: ksmlab_followed
  until: ksmlab_followed.rc | default(0) != ksmlab_still_running
  retries: 10000000
  delay: 0
  timeout: "{{ ksmlab_poll_seconds | int + ksmlab_timeout_seconds | int }}"
  changed_when: false

- name: Pack the run
  ksmlab:
    step: pack
    job: "{{ ksmlab_job_folder }}"
  timeout: "{{ ksmlab_timeout_seconds }}"
  register: ksmlab_packed

- name: Fetch the run
  ansible.builtin.fetch:
    src: "{{ ksmlab_packed.archive }}"
    dest: "{{ ksmlab_out | realpath }}/{{ ksmlab_packed.file_name }}.tar.gz"
    flat: true
  timeout: "{{ 10 * ksmlab_timeout_seconds | int }}"
  when: ksmlab_packed.archive | length > 0

- name: Say why the sweep is unfinished
  ansible.builtin.fail:
    msg: "{{ ksmlab_packed.reason }}"
  when: ksmlab_packed.state != 'done'
