"""Pictures, words and the HTML page for one or more runs."""
