"""Making a run from numbers that the lab did not measure."""
