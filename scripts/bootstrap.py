"""Sets up .venv in the checkout, with nothing but Python 3.11+."""

import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BIN = ROOT / ".venv" / ("Scripts" if os.name == "nt" else "bin")


def install(*requirements: str) -> None:
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("ortdiff needs Python 3.11 or later")
    if not (BIN / "pip").exists():
        print("Creating .venv", file=sys.stderr)
        venv.create(BIN.parent, with_pip=True, symlinks=os.name != "nt")
    print("Installing into .venv", file=sys.stderr)
    pip = [str(BIN / "python"), "-m", "pip", "--disable-pip-version-check", "install", "--quiet"]
    if subprocess.call([*pip, *requirements]) != 0:
        sys.exit("pip could not install what is needed; its message is above")
