#!/usr/bin/env python3
"""Run ksmlab from a checkout, in its .venv, without activating anything."""

import os
import sys
from pathlib import Path

VENV = Path(__file__).resolve().parent / ".venv"

if __name__ == "__main__":
    python = VENV / "bin" / "python"
    if python.exists() and Path(sys.prefix).resolve() != VENV.resolve():
        os.execv(python, [str(python), __file__, *sys.argv[1:]])
    # Under sudo, bytecode would leave files in the checkout that its owner cannot delete.
    if "SUDO_UID" in os.environ:
        sys.dont_write_bytecode = True
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("error: ksmlab needs Python 3.11 or later\n  fix: sudo scripts/setup.sh")
    from lab.cli.main import main

    main()
