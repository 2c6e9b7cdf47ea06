---
# A plan's file on the controller, or a shipped plan's name.
ksmlab_plan: demo
# The files that the plan names, relative to the plan's folder.
ksmlab_files: []
# The folder on the controller that gets each host's run, as NAME.tar.gz.
ksmlab_out: results
# A host goes on with the job of this name if it has one.
ksmlab_job: "{{ ((ksmlab_out | realpath) ~ ksmlab_plan_text) | hash('sha256') | truncate(12, true, '', 0) }}"

ksmlab_home: /var/lib/ksmlab
# For set-up and the sweep: proxies, PIP_INDEX_URL, KSMLAB_CACHE and the like.
ksmlab_environment: {}
# A Python on the host that has ksmlab's dependencies. With it, no package of any kind is installed.
ksmlab_python: ""
# Each look at the progress starts a few small processes on a host that is being measured.
ksmlab_poll_seconds: 10
# A host that does not answer for this long is given up. Its sweep goes on.
ksmlab_timeout_seconds: 120
# Ansible would leave its own default behind, and /tmp may be too small for a disk.
ansible_remote_tmp: /var/tmp
