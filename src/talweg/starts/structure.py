"""What the sums and products of a graph show: blocks of parameters, and their natural units."""

import math
from collections.abc import Container, Iterable, Mapping, Sequence

from talweg.graph.evaluation import evaluate
from talweg.graph.tape import Tape
from talweg.problem.problem import Problem

PERIODIC = frozenset({"sin", "cos", "tan", "j0", "j1", "y0", "y1", "remainder"})

Block = tuple[int, ...]

_PIECEWISE = frozenset({"absolute", "less", "less_equal", "greater", "greater_equal"})
_SIGNS = {"add": (1, 1), "subtract": (1, -1), "negative": (-1,), "spread": (1,)}
_POWERS: dict[str, tuple[float, ...]] = {
    "multiply": (1, 1),
    "divide": (1, -1),
    "negative": (1,),
    "spread": (1,),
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
    """The operations that the models apply to parameters, which a loop of fits reads once."""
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


def addends(tape: Tape, index: int) -> dict[int, float]:
    """The entries that a nest of sums adds up, each with its multiple."""
    return _flattened(tape, index, _SIGNS)


def _flattened(tape: Tape, top: int, table: Mapping[str, Sequence[float]]) -> dict[int, float]:
    pending, found = {top: 1.0}, {}
    while pending:
        index = max(pending)  # all its users come later on the tape, so its weight is complete
        weight = pending.pop(index)
        name, _, *arguments = tape.entries[index]
        if name in table and (tape.varies[index] or table is _POWERS):
            for argument, share in zip(arguments, table[name], strict=True):
                pending[argument] = pending.get(argument, 0.0) + weight * share
        elif weight:
            found[index] = weight
    return dict(sorted(found.items()))


def dependencies(tape: Tape, root: int) -> dict[int, frozenset[int]]:
    """For each entry behind the root, the parameters that it depends on."""
    found: dict[int, frozenset[int]] = {}
    for index in tape.ancestors([root]):
        name, detail, *arguments = tape.entries[index]
        own = frozenset([detail] if name == "parameter" else [])
        found[index] = own.union(*(found[argument] for argument in arguments))
    return found


def components(tape: Tape, root: int) -> list[frozenset[int]]:
    """The parameters of each column that a model adds or multiplies with others."""
    depends, found = dependencies(tape, root), [root]
    for index in found:
        for table in (_SIGNS, _POWERS):
            operands = _flattened(tape, index, table)
            found += [each for each in operands if tape.axes[each] and each not in found]
    return [depends[index] for index in found]


def natural_units(tape: Tape, root: int, linear: Container[int]) -> dict[int, float]:
    """For nonlinear parameters, the value that cancels the constants in the first product with one.

    That is k for the E of exp(-E / (k x)), and 1 / (2 pi) for the f of sin(2 pi f x).
    """
    units: dict[int, float] = {}
    users = [tape.entries[index] for index in tape.ancestors([root]) if tape.varies[index]]
    for product in (index for name, _, *rest in users if name not in _POWERS for index in rest):
        powers, logarithm = {}, 0.0
        for index, power in _flattened(tape, product, _POWERS).items():
            if tape.entries[index][0] == "parameter":
                powers[tape.entries[index][1]] = power
            elif not (tape.varies[index] or tape.axes[index]):
                number = evaluate(tape, [index], ())[0]  # or the Python function of a tie
                logarithm += power * math.log((isinstance(number, float) and abs(number)) or 1.0)
        if (new := [j for j in powers if j not in units]) and not any(j in linear for j in powers):
            logarithm += sum(powers[j] * math.log(units[j]) for j in powers if j in units)
            if abs(logarithm := logarithm / powers[new[0]]) < 300:
                units |= dict.fromkeys(new, 1.0) | {new[0]: math.exp(-logarithm)}
    return units


def blocks(components: Iterable[frozenset[int]]) -> list[Block]:
    """The sets of parameters worth drawing anew together, while the others stay.

    They are the components without what they share with unrelated ones, such as a common width, and
    that shared part on its own.
    """
    distinct = list(dict.fromkeys(components))
    found = []
    for members in distinct:
        others = (other for other in distinct if not (other <= members or members <= other))
        shared = members & frozenset().union(*others)
        found += [members - shared, shared]
    return sorted({tuple(sorted(members)) for members in found if members})
