"""Installs nox into .venv and runs it: ruff, mypy and the tests. Arguments go to nox."""

import os
import sys

from bootstrap import BIN, ROOT, install

if __name__ == "__main__":
    install("nox")
    os.chdir(ROOT)
    os.execv(BIN / "nox", ["nox", *sys.argv[1:]])
