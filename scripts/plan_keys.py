"""Write the table of a plan's keys into docs/reference.md. `make docs` runs this."""

import re
from pathlib import Path

from lab.plan.model import FLAGS, Plan, help_for

REFERENCE = Path(__file__).resolve().parent.parent / "docs/reference.md"


def updated(page: str) -> str:
    """Return the page with its table of keys written anew from the plan's model."""
    lines = ["| Key | Also a flag | Default | Meaning |", "|---|---|---|---|"]
    for key in Plan.model_fields:
        meaning, default, _ = help_for(key)
        lines.append(f"| `{key}` | {'yes' if key in FLAGS else ''} | {default} | {meaning} |")
    return re.sub(r"^\| Key \| Also a flag .*\n(\|.*\n)*", lambda _: "\n".join(lines) + "\n", page, flags=re.MULTILINE)


if __name__ == "__main__":
    REFERENCE.write_text(updated(REFERENCE.read_text()))
