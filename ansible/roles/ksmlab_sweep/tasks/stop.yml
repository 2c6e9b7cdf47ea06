---
- name: Stop the sweep
  ksmlab:
    step: stop
    job: "{{ ksmlab_job_folder }}"
  # The step itself waits up to 150 s for the host to be restored.
  timeout: "{{ 150 + ksmlab_timeout_seconds | int }}"
