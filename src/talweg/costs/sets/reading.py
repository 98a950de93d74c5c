"""TRANSITIONAL"""

from typing import Any


def stack_of(part: Any) -> Any:
    return part.stack
