"""Single events along one axis."""

from dataclasses import dataclass

from talweg.arrays import Floats


@dataclass(frozen=True)
class EventList:
    """The events that lie between two ``edges``, which may be infinite."""

    edges: Floats
    x: Floats
    total: float
    """Their number, or the sum of their weights."""
    weights: Floats | None = None
    left_out: int = 0
    """The number of events outside the edges."""
    label: str = "x"
