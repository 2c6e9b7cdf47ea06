"""A host's name is any text. Its folder's name is not."""

import hashlib
import re

PAGE = "report.html"


def digest(name: str) -> str:
    """As the playbooks' `hash('sha256')` gives it."""
    return hashlib.sha256(name.encode(errors="replace")).hexdigest()


def folder_name(name: str) -> str:
    """It depends on this name alone, so it stays the same under any --limit. No name that is kept has a `+`."""
    if re.fullmatch(r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,199}", name) and name.lower() != PAGE:
        return name
    readable = re.sub(r"[^A-Za-z0-9_.-]+", "_", name).lstrip(".-")[:60]
    return f"{readable}+{digest(name)[:12]}"
