"""Installs ortdiff into .venv, and shows a real leak being fixed."""

import os
import sys

from bootstrap import BIN, ROOT, install

if __name__ == "__main__":
    install("--editable", str(ROOT))
    arguments = ["run", "string_inputs", "--versions", "1.15.0,1.20.1,1.21.0,latest", *sys.argv[1:]]
    print("$ .venv/bin/ortdiff", *arguments, file=sys.stderr, flush=True)
    os.execv(BIN / "ortdiff", ["ortdiff", *arguments])
