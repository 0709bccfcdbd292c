"""Runs ortdiff on Windows's Python and ORT under Wine: the self-test, or the command that is given.

Usage: check_windows.py FOLDER [ARGUMENT ...]. It needs wine and micromamba, and keeps what it installs in
FOLDER. The arguments are ortdiff's, and "--versions" with the Windows Python is added to them.
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path
from subprocess import DEVNULL, PIPE, STDOUT

from uv import find_uv_bin

CHECKOUT = Path(__file__).resolve().parent.parent
# Wine 8 lacks functions that Python 3.12, numpy 2 and newer builds of pydantic call.
PYTHON, PACKAGES = "3.11", ("onnxruntime==1.20.1", "numpy<2", "pydantic<2.7")


def install(folder: Path) -> Path:
    python = folder / "python" / "python.exe"
    if not python.exists():
        create = ["micromamba", "create", "--yes", "--quiet", "--platform", "win-64", "-c", "conda-forge"]
        subprocess.run([*create, "--prefix", str(python.parent), f"python={PYTHON}"], check=True)
    target = ["--python-platform", "windows", "--python-version", PYTHON]
    target += ["--target", str(python.parent / "Lib" / "site-packages")]
    wanted = ["-r", str(CHECKOUT / "pyproject.toml"), *PACKAGES]
    subprocess.run([find_uv_bin(), "pip", "install", "--quiet", *target, *wanted], check=True)
    return python


def in_wine(path: Path) -> str:
    return "Z:" + str(path).replace("/", "\\")


def main(folder: Path, arguments: list[str]) -> int:
    if missing := [name for name in ("wine", "micromamba") if not shutil.which(name)]:
        sys.exit(f"Install {' and '.join(missing)} first.")
    python = install(folder)
    variables = os.environ | {
        "WINEPREFIX": str(folder / "wine"),
        "WINEDEBUG": "-all",
        "PYTHONPATH": in_wine(CHECKOUT),
        "ORTDIFF_CACHE": in_wine(folder / "cache"),
        "ORT_DISABLE_TELEMETRY": "1",
    }
    subprocess.run(["wine", "winecfg", "-v", "win10"], env=variables, check=True)
    command = ["wine", str(python), "-m", "ortdiff", *arguments, "--versions", in_wine(python)]
    # Through a pipe, since under Wine Python cannot start with a Linux file for its output.
    with subprocess.Popen(command, env=variables, stdin=DEVNULL, stdout=PIPE, stderr=STDOUT) as process:
        for line in process.stdout or ():
            print(line.decode(errors="replace").rstrip(), flush=True)
    return process.returncode


if __name__ == "__main__":
    if len(sys.argv) < 2 or sys.argv[1].startswith("-"):
        sys.exit(__doc__)
    sys.exit(main(Path(sys.argv[1]).resolve(), sys.argv[2:] or ["doctor", "--self-test"]))
