"""Python imports this as it starts, since its folder is first on a command's PYTHONPATH."""

import os
import sys

here = os.path.dirname(__file__)
sys.path[:] = [entry for entry in sys.path if entry != here]

if sys.version_info >= (3, 8) and "ORTDIFF_AGENT" in os.environ:
    package = sys.modules["_ortdiff_agents"] = type(sys)("_ortdiff_agents")
    package.__path__ = [os.path.dirname(os.path.dirname(here))]
    __import__("_ortdiff_agents.python.attached", fromlist=["main"]).main(os.environ["ORTDIFF_AGENT"])

# The one that this hides, if there is any, still gets its turn.
ours = sys.modules.pop("sitecustomize")
try:
    __import__("sitecustomize")
except ImportError as error:
    sys.modules["sitecustomize"] = ours
    if error.name != "sitecustomize":
        raise
