"""The live lab: VMs, KSM and load behind one small protocol, for sweeps, the shell and lessons."""
