"""The experiment itself."""
