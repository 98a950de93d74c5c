"""Find the parameters in which a graph is linear."""

from collections.abc import Iterator, Sequence

from talweg.graph.operators import OPERATORS
from talweg.graph.tape import Tape

_LINEAR = frozenset({"add", "subtract", "negative", "spread", "total", "definite", "join"})


def linear_parameters(tape: Tape, indices: Sequence[int], count: int) -> tuple[int, ...]:
    """A set of the first ``count`` parameters in which all these entries are jointly linear.

    Of two that multiply each other, the one that meets fewer others is taken, and then the earlier.
    """
    depends: dict[int, int] = {}  # sets of parameters, as bits
    clashes = [0] * count

    def multiplied(a: int, b: int) -> None:
        for first, second in ((a, b), (b, a)):
            for position in _members(first):
                clashes[position] |= second

    for index in tape.ancestors(indices):
        name, detail, *arguments = tape.entries[index]
        sets = [depends[argument] for argument in arguments]
        joined = 1 << detail if name == "parameter" and detail < count else 0
        for members in sets:
            joined |= members
        depends[index] = joined
        if name == "multiply":
            multiplied(*sets)
        elif name == "divide":
            multiplied(sets[1], joined)
        elif name == "where":
            multiplied(sets[0], joined)
        elif name in OPERATORS:
            factors = range(len(sets))[OPERATORS[name].linear]
            for j, members in enumerate(sets):
                multiplied(
                    members, joined if j not in factors else sets[j - 1] * (j - 1 in factors)
                )
        elif arguments and name not in _LINEAR:
            multiplied(joined, joined)

    chosen = 0
    for position in sorted(range(count), key=lambda position: clashes[position].bit_count()):
        if not clashes[position] & (chosen | 1 << position):
            chosen |= 1 << position
    return tuple(_members(chosen))


def _members(bits: int) -> Iterator[int]:
    return (position for position in range(bits.bit_length()) if bits >> position & 1)
