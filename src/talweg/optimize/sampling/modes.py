"""Find the bulk of a density and its widths, so that no sampler needs a step size."""

from dataclasses import replace

import numpy as np

from talweg.arrays import Floats
from talweg.errors import FitError
from talweg.optimize.methods import auto
from talweg.optimize.sampling.target import Guess
from talweg.optimize.status import Status
from talweg.optimize.task import DENSE_LIMIT, Task

# A choice: a mode this far above the lowest, in F, holds no share of the density worth a chain.
_NEGLIGIBLE = 20.0


def find_modes(task: Task, x: Floats, chains: int) -> Guess:
    """Descend from x and from points around it, so that chains can disagree if modes do."""
    generator, d = task.chance.generator, x.size
    width = task.upper - task.lower
    starts = x + task.size(x) * generator.standard_normal((chains, d)) * 2
    anywhere = task.lower + generator.random((chains, d)) * width
    starts[1::2] = np.where(np.isfinite(width), anywhere, starts)[1::2]
    starts[0] = x
    rough = replace(task, gain=lambda value: 1e-2, tolerance=1e-4, max_iterations=100 + 10 * d)
    modes: list[Floats] = []
    values: list[float] = []
    for start in task.clip(starts):
        if task.value(start) < np.inf:
            found = auto.DEFAULT.minimise(rough, start)
            lost = found.status in (Status.UNBOUNDED, Status.ASYMPTOTE)
            if lost and task.is_far(found.x) and not modes:
                raise FitError(
                    "exp(-f) has no finite integral: f does not rise as x grows unbounded. Check "
                    "the sign of f, or give bounds."
                )
            # A density may be infinite at a point, and a chain that began there would stay.
            usable = found.status in (Status.CONVERGED, Status.SPENT, Status.STALLED)
            if usable and np.isfinite(found.value):
                modes.append(found.x)
                values.append(found.value)
            elif not modes:
                modes.append(start)
                values.append(task.value(start))
    order = np.argsort(values)
    kept = np.array(modes)[order[np.array(values)[order] < min(values) + _NEGLIGIBLE + d]]
    return Guess(kept[np.arange(chains) % len(kept)], _covariance_root(task, kept[0]))


def _covariance_root(task: Task, x: Floats) -> Floats:
    """W with W Wᵀ = H⁻¹ if the Hessian agrees with the distances at which F has risen by ½.

    Otherwise it is the diagonal matrix of those distances.
    """
    d, widths = x.size, np.array([_width(task, x, i) for i in range(x.size)])
    if d <= DENSE_LIMIT:
        out = np.empty(1 + d + d * d)
        task.calibrate(x)
        task.objective.hessian(x, out)
        scaled = out[1 + d :].reshape(d, d) * widths * widths[:, None]
        if np.isfinite(scaled).all() and (np.abs(np.log(np.abs(scaled.diagonal()))) < 3).all():
            curvatures, vectors = np.linalg.eigh(scaled)
            if curvatures[0] > 1e-12:
                return np.asarray(widths[:, None] * vectors / np.sqrt(curvatures))
    return np.diag(widths)


def _width(task: Task, x: Floats, i: int) -> float:
    """The distance along axis i at which F has risen by ½ on both sides, to a factor of two."""
    value, room = task.value(x), task.upper[i] - task.lower[i]

    def is_within(distance: float) -> bool:
        for side in (distance, -distance):
            moved = x.copy()
            moved[i] += side
            if task.lower[i] <= moved[i] <= task.upper[i] and task.value(moved) < value + 0.5:
                return True
        return False

    width = min(0.1 * float(task.size(x)[i]), room / 4)
    grows = is_within(width)
    for _ in range(60):
        following = width * (4.0 if grows else 0.25)
        if is_within(following) != grows:
            return float(np.sqrt(width * following))
        width = following
    return float(task.typical[i])
