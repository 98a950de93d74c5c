"""Join the slices of a plane region into one closed path around it."""

import itertools

import numpy as np

from talweg.arrays import Floats, Integers

_BOTTOM, _TOP = -1, -2


def outline(places: Floats, ends: Floats, count: int) -> Floats:
    """``count`` points around the union of some strips, anticlockwise.

    ``ends[strip, row]`` has the lower and the upper end of a strip's slice at ``places[row]``, or
    NaN. If the boundary has several loops, each is closed, and the path goes there and back along
    one line from its first point. As a polygon it then has the right area and the right inside.
    """
    if len(ends) == 1 and not np.isnan(ends).any():
        lower, upper = ends[0].T
        rows = slice(int(lower[0] == upper[0]), len(places) - int(lower[-1] == upper[-1]))
        x, y = (np.concatenate([a, b[rows][::-1]]) for a, b in ((places, places), (lower, upper)))
        loops = [np.column_stack([x, y])]
    else:
        loops = [_without_repeats(loop) for loop in _loops(places, ends)]
    if len(loops) == 1:
        return loops[0][_evenly(len(loops[0]), count)]
    loops.sort(key=len, reverse=True)
    loops = loops[: max(count // 6, 1)]  # each needs three points, and three to get there and back
    sizes = np.cumsum([0, *map(len, loops)])
    shares = 3 + np.diff(sizes * (count - 5 * len(loops) + 2) // sizes[-1])
    path = []
    for loop, share in zip(loops, shares, strict=True):
        path += [loop[_evenly(len(loop), share)], loop[:1], loops[0][:1]]
    del path[2]  # the first loop is back at the first point already
    return np.concatenate(path)[:count]


def _without_repeats(loop: Floats) -> Floats:
    is_new = (loop != np.roll(loop, 1, axis=0)).any(axis=1)
    return loop[is_new] if is_new.any() else loop[:1]


def _evenly(size: int, count: int) -> Integers:
    """So many positions in a loop of some size."""
    return np.arange(count) * size // count


def _loops(places: Floats, ends: Floats) -> list[Floats]:
    """The boundaries, by walking round the faces of a graph.

    Its nodes are the slices, merged where they overlap, and a strip joins each to the next.
    """
    segments: list[list[float]] = []  # the place, the lower end and the upper end
    nodes = np.full(ends.shape[:2], -1)
    for row, place in enumerate(places):
        top = -np.inf
        for strip in np.argsort(ends[:, row, 0]):
            low, high = ends[strip, row]
            if low > top:
                segments.append([place, low, high])
            if low <= high:
                top = segments[-1][2] = max(top, high)
                nodes[strip, row] = len(segments) - 1
    edges = sorted(
        {pair for row in nodes.tolist() for pair in itertools.pairwise(row) if min(pair) >= 0}
    )
    # Anticlockwise round a node: neighbours to the right, its top, those to the left, its bottom.
    around = [[_TOP, _BOTTOM] for _ in segments]
    for left, right in edges:
        around[left].insert(around[left].index(_TOP), right)
        around[right].insert(around[right].index(_TOP) + 1, left)
    loops, unused = [], dict.fromkeys([*edges, *(edge[::-1] for edge in edges)])
    while unused:
        (before, node), loop = next(iter(unused)), []
        while (before, node) in unused:
            del unused[before, node]
            ring = around[node]
            position = ring.index(before) + 1
            while (after := ring[position % len(ring)]) < 0:
                loop.append((segments[node][0], segments[node][-after]))
                position += 1
            before, node = node, after
        loops += [np.array(loop)] if len(loop) > 2 else []
    return loops
