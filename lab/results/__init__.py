"""Runs on disk, and their way in and out."""
