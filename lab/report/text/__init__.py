"""A study in words and tables."""
