"""Cut out of a graph the function that a routine such as an integrator must call many times."""

from collections.abc import Callable, Mapping, Sequence

from talweg.graph.nodes import Graph, Node
from talweg.graph.tape import SCALAR, reachable

_FREE = "parameter", "unknown", "vector"


def unknown(graph: Graph, axis: int = SCALAR) -> Node:
    """A placeholder for what such a routine will pass."""
    return Node(graph, graph.record(("unknown", len(graph.entries)), axis, True))


def dependents(roots: Sequence[Node], unknowns: Sequence[Node]) -> set[int]:
    """The unknowns, and the entries behind some nodes that depend on them."""
    graph, found = roots[0].graph, {each.index for each in unknowns}
    for index in graph.ancestors(root.index for root in roots):
        if not found.isdisjoint(graph.entries[index][2:]):
            found.add(index)
    return found


def inputs_of(roots: Sequence[Node], unknowns: Sequence[Node]) -> list[Node]:
    """The scalars through which some nodes vary, beside the unknowns.

    They are the last that do not depend on an unknown, or else the parameters, if those are fewer.
    """
    graph, own = roots[0].graph, {each.index for each in unknowns}
    order, dependent = graph.ancestors(root.index for root in roots), dependents(roots, unknowns)

    def is_input(index: int) -> bool:
        return graph.varies[index] and not graph.axes[index] and index not in dependent

    met = reachable((r.index for r in roots), lambda i: () if is_input(i) else graph.entries[i][2:])
    last = sorted(filter(is_input, met))
    first = [i for i in order if graph.entries[i][0] in _FREE and i not in own]
    is_fewer = len(first) < len(last) and not any(map(graph.axes.__getitem__, first))
    return [Node(graph, index) for index in (first if is_fewer else last)]


def extracted(
    roots: Sequence[Node],
    target: Graph,
    leaves: Mapping[int, Node],
    rule: Callable[[Node, list[Node]], Node | None] = lambda node, arguments: None,
) -> list[Node]:
    """Some nodes on another graph with the same axes, where ``leaves`` stand for some entries.

    ``rule`` may give another node for any, from the copies of its arguments.
    """
    source, made = roots[0].graph, dict(leaves)
    entries = source.entries
    for index in sorted(
        reachable((r.index for r in roots), lambda i: () if i in leaves else entries[i][2:])
        - leaves.keys()
    ):
        (name, detail, *rest), axis = entries[index], source.axes[index]
        arguments = [made[each] for each in rest]
        if name in _FREE:
            raise source.refusal()
        if index in source.data:
            made[index] = Node(target, target.store(name, source.data[index], axis))
        elif (other := rule(Node(source, index), arguments)) is not None:
            made[index] = other
        else:
            made[index] = target.structural(name, detail, axis, *arguments)
    return [made[root.index] for root in roots]


def graph_like(source: Graph) -> Graph:
    graph = Graph()
    graph.lengths = source.lengths[:]
    return graph
