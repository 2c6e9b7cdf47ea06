"""Statistics over a run's points. Pure functions only."""
