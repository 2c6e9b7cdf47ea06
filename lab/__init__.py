"""ksmlab: a KVM/KSM experiment lab. The command line is the public interface; these modules are internal."""

__version__ = "3.0.0"
