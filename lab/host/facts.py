"""What a run records about the lab's own code and tools."""

import re

from lab import paths, process
from lab.host import sysfs

_VERSION_COMMANDS = {
    "qemu": ["qemu-system-x86_64", "--version"],
    "libvirt": ["libvirtd", "--version"],
    "perf": ["perf", "--version"],
}


def version_in(text: str) -> str | None:
    match = re.search(r"\d+\.\d+(\.\d+)?", text)
    return match[0] if match else None


def tool_versions() -> dict[str, str | None]:
    return {
        name: version_in(process.attempt(argv)[1]) if process.which(argv[0]) else None
        for name, argv in _VERSION_COMMANDS.items()
    }


def commit() -> str | None:
    """With "+changes" if the checkout's files differ from it. A copy that was sent to a host has it in a file."""
    checkout = paths.PACKAGE.parent
    if not ((checkout / ".git").exists() and process.which("git")):
        return sysfs.optional(paths.PACKAGE / "COMMIT")
    # Under sudo, an index that git refreshed would belong to root.
    git = ["git", "--no-optional-locks", "-C", str(checkout)]
    status, head, _ = process.attempt([*git, "rev-parse", "HEAD"])
    if status != 0:
        return None
    changed = process.attempt([*git, "status", "--porcelain", "--untracked-files=no"])[1]
    return head.strip() + ("+changes" if changed else "")
