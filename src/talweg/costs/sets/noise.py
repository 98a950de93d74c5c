"""TRANSITIONAL"""

from talweg.data.simulation import DISTRIBUTIONS

__all__ = ["DISTRIBUTIONS"]
