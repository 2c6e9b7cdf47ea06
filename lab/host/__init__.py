"""Reading this machine. Standard library only."""
