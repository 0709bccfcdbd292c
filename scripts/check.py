"""Installs nox into .venv and runs it: ruff, mypy and the tests. Arguments go to nox."""

import os
import subprocess
import sys
import tempfile

from bootstrap import BIN, ROOT, install

if __name__ == "__main__":
    install("nox")
    os.chdir(ROOT)
    if sys.argv[1:]:
        os.execv(BIN / "nox", ["nox", *sys.argv[1:]])
    # The other sessions use one core each, so they run beside the tests.
    with tempfile.TemporaryFile() as log:
        beside = subprocess.Popen([BIN / "nox", "-s", "lint", "types", "package"], stdout=log, stderr=log)
        statuses = subprocess.call([BIN / "nox", "-s", "tests"]), beside.wait()
        log.seek(0)
        sys.stdout.buffer.write(log.read())
    sys.exit(any(statuses))
