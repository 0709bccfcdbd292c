"""placeholder"""

from typing import Any


def trace(a: Any, b: int, c: float, d: str) -> dict[str, Any]:
    return {}
