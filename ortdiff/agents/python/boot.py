"""The child's entry point: `boot.py MODULE ARGUMENT...` calls the `main` of a module beside it.

It loads `agents` as a package under a private name, so that neither the rest of ortdiff nor the
packages beside it can be imported by the code under test.
"""

import importlib
import os
import sys
import types

PACKAGE = "_ortdiff_agents"

if __name__ == "__main__":
    here = os.path.dirname(os.path.realpath(__file__))
    sys.path[:] = [entry for entry in sys.path if os.path.realpath(entry) != here]
    package = sys.modules.setdefault(PACKAGE, types.ModuleType(PACKAGE))
    package.__path__ = [os.path.dirname(here)]
    importlib.import_module(f"{PACKAGE}.python.{sys.argv[1]}").main(*sys.argv[2:])
