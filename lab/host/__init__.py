"""The host kernel: reading it, changing it under a journal, and putting it back."""
