"""The child's entry point: `boot.py describe`, or `boot.py serve COMMANDS REPLIES KIND`.

It loads this folder as a package under a private name, so that neither the rest of ortdiff nor the
packages beside it can be imported by the code under test.
"""

import importlib
import os
import sys
import types

PACKAGE = "_ortdiff_worker"

if __name__ == "__main__":
    here = os.path.dirname(os.path.realpath(__file__))
    sys.path[:] = [entry for entry in sys.path if os.path.realpath(entry) != here]
    package = sys.modules[PACKAGE] = types.ModuleType(PACKAGE)
    package.__path__ = [here]
    importlib.import_module(f"{PACKAGE}.{sys.argv[1]}").main(*sys.argv[2:])
