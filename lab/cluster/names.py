"""Turn a host's name, which may be any text, into a safe name for its folder."""

import hashlib
import re

PAGE = "report.html"


def digest(name: str) -> str:
    """Hash a host's name as the playbooks' `hash('sha256')` does."""
    return hashlib.sha256(name.encode(errors="replace")).hexdigest()


def folder_name(name: str) -> str:
    """The host's own name if that is safe, or else a readable part of it, a `+` and a digest.

    No safe name has a `+`, so the two kinds cannot clash. Other hosts play no part, so --limit changes nothing.
    """
    if re.fullmatch(r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,199}", name) and name.lower() != PAGE:
        return name
    readable = re.sub(r"[^A-Za-z0-9_.-]+", "_", name).lstrip(".-")[:60]
    return f"{readable}+{digest(name)[:12]}"
