"""Where the lab finds its own data and keeps its state."""

import os
from pathlib import Path

PACKAGE = Path(__file__).resolve().parent
# A wheel carries the data folders inside the package; a checkout has them beside it.
DATA = PACKAGE / "data" if (PACKAGE / "data").is_dir() else PACKAGE.parent
IMAGES = DATA / "images"
PLANS = DATA / "plans"
RECORDINGS = DATA / "results"
HAPROXY = DATA / "haproxy"

# Not configurable: the lock must be the same file for every user of the host's KSM.
STATE = Path("/run/ksmlab")
JOURNAL = STATE / "journal.json"


def image_cache() -> Path:
    return Path(os.environ.get("KSMLAB_CACHE", "/var/cache/ksmlab")).absolute()


def nearest_existing(path: Path) -> Path:
    """The path itself, or the closest folder above it that exists."""
    path = path.absolute()
    return next(folder for folder in (path, *path.parents) if folder.exists())
