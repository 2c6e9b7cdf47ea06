"""ksmlab hosts. The controller needs neither root nor KSM."""
