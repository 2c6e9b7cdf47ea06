"""What to run: plans, workloads and the schedule. Nothing here touches the host."""
