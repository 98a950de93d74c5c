"""Group the sums and stores of a graph into as few loops as their order allows."""

from collections.abc import Iterator, Sequence

from talweg.graph.tape import MAPS, REDUCTIONS, Tape


def loops(tape: Tape, outputs: Sequence[int]) -> Iterator[tuple[int, list[int]]]:
    """The axis of each loop, and the reductions and maps that it feeds.

    A normalised shape, for one, needs a loop over its quadrature nodes before that over its events.
    """
    order = tape.ancestors(outputs)
    waits_for: dict[int, frozenset[int]] = {}
    sinks: dict[int, frozenset[int]] = {}
    for index in order:
        name, _, *arguments = tape.entries[index]
        sets = {waits_for[argument] for argument in arguments}
        waits_for[index] = sets.pop() if len(sets) == 1 else frozenset().union(*sets)
        if name in REDUCTIONS or name in MAPS:
            sinks[index], waits_for[index] = waits_for[index], frozenset({index})

    urgency = dict.fromkeys(sinks, 0)  # the longest chain of loops that waits for each
    for sink in reversed(sinks):
        for earlier in sinks[sink]:
            urgency[earlier] = max(urgency[earlier], urgency[sink] + 1)

    def axis_of(sink: int) -> int:
        return tape.axes[tape.entries[sink][2]]

    done: set[int] = set()
    while len(done) < len(sinks):
        ready = [sink for sink in sinks if sink not in done and sinks[sink] <= done]
        axis = axis_of(max(ready, key=urgency.__getitem__))
        together = [sink for sink in ready if axis_of(sink) == axis]
        done.update(together)
        yield axis, together
