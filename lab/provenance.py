"""Which commit of the lab is running."""

from lab import paths, process


def commit() -> str | None:
    """With "+changes" if the checkout's files differ from it. A copy that was sent to a host has it in a file."""
    checkout, note = paths.PACKAGE.parent, paths.PACKAGE / "COMMIT"
    if not ((checkout / ".git").exists() and process.which("git")):
        return note.read_text().strip() if note.exists() else None
    # Under sudo, an index that git refreshed would belong to root.
    git = ["git", "--no-optional-locks", "-C", str(checkout)]
    status, head, _ = process.attempt([*git, "rev-parse", "HEAD"], timeout_s=60)
    if status != 0:
        return None
    changed = process.attempt([*git, "status", "--porcelain", "--untracked-files=no"], timeout_s=60)[1]
    return head.strip() + "+changes" * bool(changed)
