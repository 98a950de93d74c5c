"""Find where a loop may take a quicker way than NumPy, with a difference that cannot matter."""

from collections.abc import Sequence

from talweg.graph.operations import is_step
from talweg.graph.operators import LOOKUPS
from talweg.graph.tape import Tape, reachable

_SUMS = frozenset({"add", "subtract", "total"})

# The positions of the arguments to which each operation is proportional.
_FACTORS = {
    "multiply": (0, 1),
    "square": (0,),
    "divide": (0,),
    "negative": (0,),
    "definite": (0,),
    "where": (1, 2),
}


def divisions_by_product(tape: Tape, needed: Sequence[int]) -> set[int]:
    """The divisions whose divisor is a scalar, or has its reciprocal computed anyway.

    A product with the reciprocal may differ in the last bit, so none that feeds a step is taken.
    """
    entries = tape.entries
    exact = set(
        tape.ancestors(
            index for index in needed if is_step(entries[index][0]) or entries[index][0] in LOOKUPS
        )
    )
    inverted = {entries[index][2] for index in needed if entries[index][0] == "reciprocal"}
    return {
        index
        for index in needed
        if entries[index][0] == "divide"
        and index not in exact
        and (not tape.axes[entries[index][3]] or entries[index][3] in inverted)
    }


def exponential_terms(tape: Tape, needed: Sequence[int]) -> set[int]:
    """The exponentials that are factors of a term in a sum, and of no other function's argument.

    Below 1e-300 they can be zero. As subnormal numbers, they would slow every product in the far
    tail of a peak a hundredfold.
    """
    added: list[int] = []
    magnified: list[int] = []
    for index in needed:
        name, _, *arguments = tape.entries[index]
        others = (a for place, a in enumerate(arguments) if place not in _FACTORS.get(name, ()))
        (added if name in _SUMS else magnified).extend(others)

    def factors(index: int) -> list[int]:
        name, _, *arguments = tape.entries[index]
        return [arguments[place] for place in _FACTORS.get(name, ())]

    terms = reachable(added, factors) - reachable(magnified, factors)
    return {index for index in terms if tape.entries[index][0] == "exp"}
