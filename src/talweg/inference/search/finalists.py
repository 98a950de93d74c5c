"""The minima of a sketch that are worth a descent on the real cost."""

import numpy as np

from talweg.arrays import Floats
from talweg.inference.search.population import Population
from talweg.inference.search.terrain import Terrain

# These are choices. The two limits are in squared standard deviations.
_MOST = 10
_CLOSE, _SAME = 25.0, 0.02


def finalists(terrain: Terrain, population: Population) -> list[list[Floats]]:
    """The best fit, and others that the real cost might prefer or nearly so.

    Each is a list of the points that predict the same, such as those with a width of either sign.
    """
    if not len(population.values):
        return []
    lowest = population.values[0]
    unit = terrain.unit(lowest)
    rows = np.flatnonzero(population.settled & (population.values < lowest + _CLOSE * unit))
    rows = np.union1d([0], rows)
    values, pulls = population.values[rows], terrain.all_pulls(population.points[rows])
    fits: dict[int, list[Floats]] = {}
    for i, point in enumerate(population.points[rows]):
        level = (j for j in fits if values[i] - values[j] < _SAME * unit)
        first = next((j for j in level if not np.sum((pulls[i] - pulls[j]) ** 2) > unit), i)
        fits.setdefault(first, []).append(point)
    return list(fits.values())[:_MOST]
