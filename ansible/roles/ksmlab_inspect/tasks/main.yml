---
- name: Read KSM's state
  ksmlab:
    step: inspect
    estimate: "{{ ksmlab_estimate }}"
  timeout: "{{ ksmlab_timeout_seconds }}"
  register: ksmlab_inspected
