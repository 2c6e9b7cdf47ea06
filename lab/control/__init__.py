"""Changing this machine, and putting it back."""
