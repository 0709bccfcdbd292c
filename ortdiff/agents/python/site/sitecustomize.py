"""Starts the agent. Python imports this, as its folder is first on PYTHONPATH; or else the probe runs it."""

import os
import sys

here = os.path.dirname(__file__)
sys.path[:] = [entry for entry in sys.path if entry != here]

if sys.version_info >= (3, 8) and "_ortdiff_agents" not in sys.modules:
    package = sys.modules["_ortdiff_agents"] = type(sys)("_ortdiff_agents")
    package.__path__ = [os.path.dirname(os.path.dirname(here))]
    __import__("_ortdiff_agents.python.agent", fromlist=["start"]).start()

if __name__ == "sitecustomize":  # the one that this hides, if there is any, still gets its turn
    ours = sys.modules.pop("sitecustomize")
    try:
        __import__("sitecustomize")
    except ImportError as error:
        sys.modules["sitecustomize"] = ours
        if error.name != "sitecustomize":
            raise
