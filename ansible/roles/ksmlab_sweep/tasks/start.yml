---
- name: Check that the host can sweep
  ksmlab:
    step: prepare
    job: "{{ ksmlab_job_folder }}"
    python: "{{ ksmlab_python }}"
    files: "{{ ksmlab_files }}"
  environment: "{{ ksmlab_environment }}"
  timeout: "{{ ksmlab_timeout_seconds }}"
  register: ksmlab_prepared

- name: Begin or resume
  when: ksmlab_prepared.state not in ['running', 'done']
  block:
    - name: Copy the plan and its files
      ansible.builtin.copy:
        src: "{{ (ksmlab_plan | dirname, item) | path_join | realpath }}"
        dest: "{{ ksmlab_job_folder }}/plan/{{ item }}"
        mode: "0644"
      loop: "{{ [ksmlab_plan | basename] + ksmlab_files if ksmlab_plan_is_file else [] }}"

    - name: Install ksmlab and start the sweep
      ksmlab:
        step: start
        job: "{{ ksmlab_job_folder }}"
        plan: "{{ ksmlab_plan | basename }}"
        python: "{{ ksmlab_python }}"
      environment: "{{ ksmlab_environment }}"
      timeout: "{{ ksmlab_timeout_seconds }}"
