---
ksmlab_plan_is_file: "{{ ksmlab_plan is file }}"
ksmlab_plan_text: "{{ lookup('ansible.builtin.file', ksmlab_plan | realpath) if ksmlab_plan_is_file else ksmlab_plan }}"
ksmlab_host_digest: "{{ inventory_hostname | hash('sha256') }}"
ksmlab_job_folder: "{{ ksmlab_home }}/jobs/{{ ksmlab_job }}-{{ ksmlab_host_digest[:8] }}"
# A poll exits with this status if the sweep has not ended.
ksmlab_still_running: 75
# `ksmlab hosts sweep` lists the hosts whose whole run it has already.
ksmlab_wanted: "{{ ksmlab_host_digest not in ksmlab_collected | default([]) }}"
