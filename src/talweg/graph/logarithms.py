"""Take exponentials out of a product, so that its logarithm neither underflows nor overflows."""

from typing import Any, NamedTuple

import numpy as np

from talweg.graph.nodes import Node

# A choice: no real shape nests its products deeper, and Python's stack is not endless.
_DEEPEST = 100


class Scaled(NamedTuple):
    """The number ``factor * exp(exponent)``. None stands for a factor 1 or an exponent 0."""

    factor: Any
    exponent: Node | None

    def log(self) -> Any:
        return _joined(None if self.factor is None else np.log(self.factor), self.exponent, np.add)

    def times(self, other: Scaled) -> Scaled:
        return Scaled(
            _joined(self.factor, other.factor, np.multiply),
            _joined(self.exponent, other.exponent, np.add),
        )

    def inverse(self) -> Scaled:
        return Scaled(
            None if self.factor is None else np.reciprocal(self.factor),
            None if self.exponent is None else -self.exponent,
        )

    def relative_to(self, shift: Node | None = None) -> Any:
        """The number divided by ``exp(shift)``."""
        exponent = _joined(self.exponent, None if shift is None else -shift, np.add)
        value = _joined(self.factor, None if exponent is None else np.exp(exponent), np.multiply)
        return 1.0 if value is None else value


def _joined(a: Any, b: Any, combine: Any) -> Any:
    return b if a is None else a if b is None else combine(a, b)


def scaled_sum(addends: list[Scaled]) -> Scaled:
    """A sum, with its largest exponent taken out."""
    if len(addends) == 1:
        return addends[0]
    shift = addends[0].exponent
    for addend in addends[1:]:
        if shift is None or addend.exponent is None:
            shift = None  # a term with no exponential keeps the sum from underflowing
        else:
            shift = np.where(shift >= addend.exponent, shift, addend.exponent)  # type: ignore[assignment]
    if shift is not None:
        shift = shift.graph.apply("held", shift)
    first, *rest = (addend.relative_to(shift) for addend in addends)
    return Scaled(sum(rest, first), shift)


def take_apart(node: Node) -> Scaled:
    """A node as a factor times an exponential."""
    return _apart(node, {}, 0)


def _apart(node: Node, known: dict[int, Scaled], depth: int) -> Scaled:
    if node.index in known:
        return known[node.index]
    name, arguments = node.operation, node.arguments
    found = Scaled(node, None)
    if name == "exp":
        found = Scaled(None, arguments[0])
    elif name in ("multiply", "divide", "add", "where") and depth < _DEEPEST:
        a, b = (_apart(argument, known, depth + 1) for argument in arguments[-2:])
        if name == "where" and (a.exponent is not None or b.exponent is not None):
            choose = node.graph.apply
            factors = (1.0 if side.factor is None else side.factor for side in (a, b))
            exponents = (0.0 if side.exponent is None else side.exponent for side in (a, b))
            found = Scaled(
                choose(name, arguments[0], *factors), choose(name, arguments[0], *exponents)
            )
        elif name == "add" and a.exponent is not None and b.exponent is not None:
            found = scaled_sum([a, b])
        elif name in ("multiply", "divide") and (a.exponent is not None or b.exponent is not None):
            found = a.times(b if name == "multiply" else b.inverse())
    known[node.index] = found
    return found
