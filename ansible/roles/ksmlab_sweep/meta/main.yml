---
dependencies:
  - role: ksmlab_agent
