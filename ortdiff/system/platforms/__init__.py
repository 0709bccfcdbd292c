"""All that the parent does differently on Linux, macOS and Windows, behind one interface."""

import sys

from ortdiff.system.platforms.interface import Platform, ProcessTree

if sys.platform == "win32":
    from ortdiff.system.platforms.windows import Windows as _This
elif sys.platform == "darwin":
    from ortdiff.system.platforms.macos import MacOS as _This
else:
    from ortdiff.system.platforms.linux import Linux as _This

PLATFORM: Platform = _This()

__all__ = ["PLATFORM", "ProcessTree"]
