"""A graph seen as sums and products, and the blocks of parameters that act together."""

from collections.abc import Iterable, Mapping, Sequence

from talweg.graph.tape import Tape
from talweg.problem.problem import Problem

PERIODIC = frozenset({"sin", "cos", "tan", "j0", "j1", "y0", "y1", "remainder"})

Block = tuple[int, ...]

_PIECEWISE = frozenset({"absolute", "less", "less_equal", "greater", "greater_equal"})
_SIGNS = {"add": (1, 1), "subtract": (1, -1), "negative": (-1,), "spread": (1,)}
_POWERS: dict[str, tuple[float, ...]] = {
    "multiply": (1, 1),
    "divide": (1, -1),
    "reciprocal": (-1,),
    "square": (2,),
    "sqrt": (0.5,),
    "cbrt": (1 / 3,),
}


def may_repeat(problem: Problem) -> bool:
    """Whether a model holds a periodic function, as an opaque one might."""
    return problem.is_opaque or not PERIODIC.isdisjoint(_operations(problem))


def may_have_kinks(problem: Problem) -> bool:
    """Whether a curve is written in pieces that its parameters move, as an opaque one might."""
    return problem.is_opaque or not _PIECEWISE.isdisjoint(_operations(problem))


def _operations(problem: Problem) -> frozenset[str]:
    """What the models apply to parameters. A repeated fit has no graph until it is asked for."""
    if "operations" not in problem.facts:
        graph = problem.graph
        roots = [
            each.terms[0].value if each.expected is None else each.expected
            for each in problem.expressions
            if each.terms
        ]
        entries = graph.ancestors([root.index for root in roots])
        problem.facts["operations"] = frozenset(
            graph.entries[index][0] for index in entries if graph.varies[index]
        )
    return problem.facts["operations"]  # type: ignore[no-any-return]


def is_sum(tape: Tape, index: int) -> bool:
    return tape.entries[index][0] in _SIGNS


def is_product(tape: Tape, index: int) -> bool:
    return tape.entries[index][0] in _POWERS


def addends(tape: Tape, index: int) -> dict[int, float]:
    """The entries that a nest of sums adds up, each with its multiple."""
    return _flattened(tape, index, _SIGNS)


def factors(tape: Tape, index: int) -> dict[int, float]:
    """The entries that a nest of products multiplies, each with its power."""
    return _flattened(tape, index, _POWERS)


def _flattened(tape: Tape, top: int, table: Mapping[str, Sequence[float]]) -> dict[int, float]:
    pending, found = {top: 1.0}, {}
    while pending:
        index = max(pending)  # all its users come later on the tape, so its weight is complete
        weight = pending.pop(index)
        name, _, *arguments = tape.entries[index]
        if name in table and tape.varies[index]:
            for argument, share in zip(arguments, table[name], strict=True):
                pending[argument] = pending.get(argument, 0.0) + weight * share
        elif weight:
            found[index] = weight
    return dict(sorted(found.items()))


def dependencies(tape: Tape, roots: Iterable[int]) -> dict[int, frozenset[int]]:
    """For each entry behind the roots, the parameters that it depends on."""
    found: dict[int, frozenset[int]] = {}
    for index in tape.ancestors(roots):
        name, detail, *arguments = tape.entries[index]
        own = frozenset([detail] if name == "parameter" else [])
        found[index] = own.union(*(found[argument] for argument in arguments))
    return found


def components(tape: Tape, root: int, nonlinear: frozenset[int]) -> list[frozenset[int]]:
    """The nonlinear parameters of each piece that the model adds or multiplies together."""
    depends, found = dependencies(tape, [root]), []
    pending, seen = [root], {root}
    for index in pending:
        if is_sum(tape, index):
            pieces = list(addends(tape, index))
        elif is_product(tape, index):
            powers = factors(tape, index)
            pieces = [piece for piece, power in powers.items() if power == 1]
            found += [depends[piece] for piece in powers if tape.axes[piece]]
        else:
            continue
        pieces = [piece for piece in pieces if tape.axes[piece] and piece not in seen]
        found += [depends[piece] for piece in pieces]
        seen.update(pieces)
        pending += pieces
    return [members & nonlinear for members in [depends[root], *found] if members & nonlinear]


def blocks(pieces: Iterable[frozenset[int]]) -> list[Block]:
    """The sets of parameters worth drawing anew together, while the others stay.

    They are the pieces without what they share with unrelated ones, such as a common width, and
    that shared part on its own.
    """
    distinct = list(dict.fromkeys(pieces))
    found = []
    for members in distinct:
        rivals = (other for other in distinct if not (other <= members or members <= other))
        shared = members & frozenset().union(*rivals)
        found += [members - shared, shared]
    return sorted({tuple(sorted(members)) for members in found if members})
