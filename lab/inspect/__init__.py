"""Other people's VMs on a live host. It only reads, and needs only the standard library of Python 3.9."""
