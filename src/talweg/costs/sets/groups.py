"""The data sets of one long table, in which a label says where each point or event belongs."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from talweg.arrays import Integers
from talweg.costs.base import Cost
from talweg.costs.sets.data_sets import DataSets, alike
from talweg.errors import InputError


@dataclass(frozen=True)
class Groups:
    """Stands for a `Stack` whose data sets may differ in length."""

    whole: Cost
    rows: Integers
    """The positions in ``whole`` of one data set after another."""
    offsets: Integers
    """Of the shape (count + 1,): where each data set begins in ``rows``."""

    @classmethod
    def of(cls, whole: Cost, codes: Integers, count: int) -> Groups:
        """For the number of the data set of each row that was given, used or not."""
        kept = whole.kept_rows()
        if len(codes) != len(kept):
            raise InputError(
                f"by has {len(codes):,} labels, and {whole!r} was given {len(kept):,} points or "
                "events. Give one label for each."
            )
        offsets = np.r_[0, np.cumsum(np.bincount(codes[kept], minlength=count))]
        return cls(whole, np.argsort(codes[kept], kind="stable"), offsets)

    @property
    def count(self) -> int:
        return len(self.offsets) - 1

    def chosen(self, rows: slice | Integers, count: int) -> Groups:
        begins, sizes = self.offsets[:-1][rows], np.diff(self.offsets)[rows]
        offsets = np.r_[0, np.cumsum(sizes)]
        places = np.repeat(begins - offsets[:-1], sizes) + np.arange(offsets[-1])
        return replace(self, rows=self.rows[places], offsets=offsets)

    def cost(self, index: int, like: Cost | None = None) -> Cost:
        """The cost of one data set, with the names that another has been given for its ``*p``."""
        part = self.whole.at_rows(self.rows[slice(*self.offsets[index : index + 2])])
        return part if like is None else alike(part, like)

    def template(self) -> Cost:
        """The cost of the longest data set."""
        return self.cost(int(np.argmax(np.diff(self.offsets))))

    def data_sets(self, template: Cost) -> DataSets:
        sizes = np.diff(self.offsets)
        arrays = {name: column[self.rows] for name, column in self.whole.columns().items()}
        sets = DataSets(template, arrays, self.offsets, sizes > 0, _Builder(self, template))
        if template.event_list:
            return sets
        if (sizes == template.size).all():
            rows = {name: column.reshape(self.count, -1) for name, column in arrays.items()}
            return replace(sets, arrays=rows, offsets=None)
        return sets if template.suits_any_length else replace(sets, regular=sizes < 0)


@dataclass(frozen=True)
class _Builder:
    groups: Groups
    like: Cost

    def __call__(self, index: int) -> Cost:
        return self.groups.cost(index, self.like)


def read_labels(by: Any) -> tuple[np.ndarray[Any, Any], Integers]:
    """The distinct labels in order, and the position among those of each label that is given."""
    if isinstance(by, str) or not np.ndim(by):
        raise InputError(f"by is {by!r}. Give a label for each point, as in by=table['sample'].")
    labels = np.asarray(by).ravel()
    try:
        if np.ma.is_masked(by) or np.any(labels != labels):
            raise TypeError
        return np.unique(labels, return_inverse=True)
    except TypeError:
        raise InputError(
            "by has missing labels, or labels of several types. Give each point a number, or each "
            "a name."
        ) from None
