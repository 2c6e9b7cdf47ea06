"""The web guests and their balancer."""
