"""The lab's own speed, each against its baseline. docs/performance.md has the method and the figures."""
