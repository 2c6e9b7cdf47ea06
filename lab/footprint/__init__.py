"""Trace which memory real guests touch as they serve requests, and which of it KSM merges."""
