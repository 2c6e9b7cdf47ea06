"""What no report could leave out: importing its libraries, and saving an empty figure under each name given."""

import importlib
import sys

from matplotlib.figure import Figure

LIBRARIES = ("jinja2", "plotext", "pydantic", "rich.console", "scipy.special", "typer")
# The size and resolution of the report's pictures.
INCHES = (7, 5)
DPI = 110

if __name__ == "__main__":
    for library in LIBRARIES:
        importlib.import_module(library)
    for name in sys.argv[1:]:
        Figure(INCHES, dpi=DPI).savefig(name)
