"""Point compiled routines at one data set after another, without binding them again."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from talweg.arrays import Floats, Integers
from talweg.kernel import threads
from talweg.kernel.jittable import jittable
from talweg.kernel.routine import BoundKernel, Kernel

Place = tuple[str, int]
"""``("leaf", index)`` of a graph, or ``("axis", number)`` for the length of that axis."""


class Pointing(NamedTuple):
    """Copies of some frames end to end, and the words that differ between data sets."""

    frames: Integers
    slots: Integers
    sources: Integers
    """For each slot in the frames, the row of ``words`` that fills it."""
    words: Integers
    """A column for each data set."""


@jittable
def point_at(pointing: Pointing, row: int) -> None:
    for j in range(len(pointing.slots)):
        pointing.frames[pointing.slots[j]] = pointing.words[pointing.sources[j], row]


class Pointed:
    """A routine on a frame that someone else rewrites."""

    seconds = 0.0

    def __init__(self, kernel: Kernel, address: int) -> None:
        self.kernel, self.native = kernel, (kernel.code.address, address)

    def __call__(self, x: Floats, out: Floats) -> None:
        self.kernel.function(self.native[1], x.ctypes.data, out.ctypes.data)


class Frames:
    """Where some routines of one graph keep the words for some places. Threads may share it."""

    def __init__(self, routines: Sequence[BoundKernel], places: Sequence[Place]) -> None:
        self.routines = routines
        self.frames = np.concatenate([np.array(routine.frame, np.int64) for routine in routines])
        self.begins = np.cumsum([0, *(len(routine.frame) for routine in routines[:-1])])
        pairs = []
        for begin, routine in zip(self.begins, routines, strict=True):
            kernel = routine.kernel
            for source, (kind, number) in enumerate(places):
                if kind == "axis":
                    pairs.append((begin + threads.HEADER + number, source))
                elif number in kernel.leaves:
                    pairs.append((begin + kernel.first_leaf + kernel.leaves.index(number), source))
        self.slots, self.sources = np.array(pairs, np.int64).reshape(-1, 2).T.copy()
        self.lengths = [row for row, (kind, _) in enumerate(places) if kind == "axis"]

    def pointed(self, words: Integers) -> tuple[list[Pointed], Pointing]:
        """Routines for one thread. They are good while the caller holds the pointing."""
        frames = self.frames.copy()
        if runner := threads.header(int(words[self.lengths].max(initial=0)))[0]:
            frames[self.begins] = runner
        frames[self.begins + 1] = 1  # the cores are shared out among data sets
        address = frames.ctypes.data
        routines = [
            Pointed(routine.kernel, address + 8 * begin)
            for begin, routine in zip(self.begins.tolist(), self.routines, strict=True)
        ]
        return routines, Pointing(frames, self.slots, self.sources, words)


def words_for(arrays: Mapping[str, Floats], offsets: Integers | None) -> dict[str, Integers]:
    """For each data set, the address of its rows in each array, or the bits of its number."""
    words = {}
    for name, array in arrays.items():
        assert array.dtype == np.float64
        assert array.flags.c_contiguous
        if offsets is not None:
            words[name] = array.ctypes.data + 8 * offsets[:-1]
        elif array.ndim == 1:
            words[name] = array.view(np.int64)
        else:
            words[name] = array.ctypes.data + 8 * array.shape[1] * np.arange(len(array))
    return words
