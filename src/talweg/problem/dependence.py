"""Which free parameters stand behind some others."""

from collections.abc import Iterable

from talweg.problem.setup import Setup


def sources_of(setup: Setup, names: Iterable[str]) -> list[str]:
    """The free parameters that some parameters are, or are tied to."""
    needed = set(names)
    for name, rule in reversed(list(setup.tied.items())):
        needed.update(rule.names if name in needed else ())
    return [name for name in setup.free if name in needed]


def free_sizes(setup: Setup) -> list[str]:
    """The free parameters that set sizes of uncertainties, and move no curve."""
    if not (sizes := [name for part in setup.cost.parts for name in part.sizes]):
        return []
    moving = sources_of(setup, (name for model in setup.cost.models for name in model.names))
    return [name for name in sources_of(setup, sizes) if name not in moving]
