"""Add the auxiliary measurements that the parts of a cost imply."""

from collections.abc import Collection, Sequence

from talweg.costs.base import Cost, Sum
from talweg.costs.implied import Measurement
from talweg.costs.priors import Prior
from talweg.errors import InputError
lazy from talweg.costs.workspace import Constraints


def with_auxiliary(cost: Cost, idle: Collection[str] = ()) -> Cost:
    """The cost with one more part for all of them, but for those of the ``idle`` parameters."""
    found: dict[str, Measurement] = {}
    for part in cost.parts:
        for name, each in part.implied.measurements.items() if part.implied else ():
            if (other := found.setdefault(name, each)) != each:
                raise InputError(
                    f"{name} is {other.mean:g} +- {other.sigma:g} in one part of the sum and "
                    f"{each.mean:g} +- {each.sigma:g} in another. Give it another name in one."
                )
    present = {name for part in cost.parts if part.is_auxiliary for name in part.names}
    found = {name: each for name, each in found.items() if name not in present and name not in idle}
    if not found:
        return cost
    if any(part.channels for part in cost.parts):
        return cost + Constraints(found)
    return cost + Prior({name: each[:2] for name, each in found.items()}).replaced(
        is_auxiliary=True
    )


def with_separate_priors(parts: Sequence[Cost]) -> tuple[Cost, ...]:
    """The parts, which then imply nothing, and a prior for each parameter that they constrained."""
    if any(part.channels for part in parts):
        raise InputError("A workspace is one data set. Add up the costs of all, and use tw.fit.")
    priors = (
        Prior({name: pair}) for name, pair in with_auxiliary(Sum(*parts)).parts[-1].priors.items()
    )
    return (*(part.replaced(implied=None) if part.implied else part for part in parts), *priors)
