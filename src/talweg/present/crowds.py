"""Draw millions of points quickly, without hiding an outlier or a trend."""

import numpy as np

from talweg.arrays import Floats, Integers

# Choices: cells smaller than a marker, and groups that are few enough to follow by eye.
_CELLS = 500
_GROUPS, _FEWEST_IN_A_GROUP = 100, 25


def distinguishable(x: Floats, y: Floats, log: str) -> Integers:
    """The positions of one point from each occupied cell of a fine grid."""
    with np.errstate(all="ignore"):
        across, up = np.log(x) if "x" in log else x, np.log(y) if "y" in log else y
    drawable = np.flatnonzero(np.isfinite(across) & np.isfinite(up))
    if len(drawable) <= 20 * _CELLS:
        return drawable
    chosen = np.full(_CELLS**2, -1)
    chosen[_cell(across[drawable]) * _CELLS + _cell(up[drawable])] = drawable
    return chosen[chosen >= 0]


def _cell(values: Floats) -> Integers:
    shares = (values - values.min()) / (np.ptp(values) or 1.0)
    return np.asarray(shares * (_CELLS - 1), np.int64)


def averaged(x: Floats, y: Floats) -> tuple[Floats, Floats]:
    """The means of equally large groups of neighbours along x."""
    count = min(_GROUPS, max(len(x) // _FEWEST_IN_A_GROUP, 1))
    order = np.argsort(x, kind="stable")
    firsts = np.arange(count) * len(x) // count
    sizes = np.diff(firsts, append=len(x))
    return np.add.reduceat(x[order], firsts) / sizes, np.add.reduceat(y[order], firsts) / sizes
