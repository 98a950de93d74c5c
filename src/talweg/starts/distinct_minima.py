"""The minima of a sketch that are worth a descent on the real cost."""

import numpy as np

from talweg.arrays import Floats
from talweg.starts.batched_objective import BatchedObjective
from talweg.starts.population import Population

# Choices. The second is in squared standard deviations.
_MOST_UNSETTLED, _SAME = 2, 0.02


def finalists(
    objective: BatchedObjective, population: Population, within: float
) -> list[list[Floats]]:
    """The best fit, and others ``within`` so much of it in chi2.

    Each is a list of the points that predict the same, such as those with a width of either sign.
    """
    if not len(population.values):
        return []
    lowest = population.values[0]
    unit = objective.unit(lowest)
    rows = np.flatnonzero(population.values <= lowest + within * unit)
    settled = population.settled[rows]  # one on a kink never is
    rows = rows[settled | (np.cumsum(~settled) <= _MOST_UNSETTLED)]
    values, pulls = population.values[rows], objective.all_pulls(population.points[rows])
    fits: dict[int, list[Floats]] = {}
    for i, point in enumerate(population.points[rows]):
        level = (j for j in fits if values[i] - values[j] < _SAME * unit)
        first = next((j for j in level if not np.sum((pulls[i] - pulls[j]) ** 2) > unit), i)
        fits.setdefault(first, []).append(point)
    return list(fits.values())
