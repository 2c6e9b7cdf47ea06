"""Load generators: running them and reading what they print."""
