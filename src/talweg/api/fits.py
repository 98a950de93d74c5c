"""The results of many fits, as arrays."""

from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from typing import Any

import numpy as np
lazy import pandas as pd

from talweg.arrays import Flags, Floats
from talweg.elements import split
from talweg.errors import unknown_name
from talweg.spelling import printable
from talweg.studies import summary, table
from talweg.studies.table import Rows
lazy from talweg.present.toy_report import batch_report


class ByName(Mapping[str, Floats]):
    """An array for each parameter, which is made when it is asked for.

    The name of an array parameter gives its elements together, after the axis of the fits.
    """

    def __init__(self, names: tuple[str, ...], find: Callable[[str], Floats]) -> None:
        self._names, self._find = names, find

    def __getitem__(self, name: str) -> Floats:
        if name not in self._names and (
            elements := [n for n in self._names if split(n)[0] == name]
        ):
            last = np.atleast_1d(split(elements[-1])[1])
            whole = np.stack([*map(self._find, elements)], axis=-1)
            return whole.reshape(*whole.shape[:-1], *last + 1)
        if name not in self._names:
            raise KeyError(str(unknown_name(name, self._names, "parameter", "values")))
        return self._find(name)

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

    def __repr__(self) -> str:
        return repr(dict(self))


class Fits:
    """An element in each array for each fit. One that failed has NaN, and says why in `messages`.

    It is immutable and can be pickled.
    """

    names: tuple[str, ...]
    """All parameters, in order of appearance."""
    groups: np.ndarray[Any, Any] | None
    """The sorted labels of ``by``, in the order of the fits."""
    _rows: Rows
    _has_pvalues: bool
    _shape: tuple[int, ...] = (-1,)

    def __init__(
        self,
        rows: Rows,
        names: tuple[str, ...],
        has_pvalues: bool,
        groups: Any = None,
        shape: tuple[int, ...] = (-1,),
    ) -> None:
        vars(self)["_shape"] = shape
        vars(self).update(_rows=rows, names=names, _has_pvalues=has_pvalues, groups=groups)

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError("A result cannot be changed.")

    def __len__(self) -> int:
        return len(self._rows)

    def _column(self, key: Any) -> Floats:
        column = self._rows.columns[key].reshape(self._shape)
        column.setflags(write=False)
        return column

    def _optional(self, key: str) -> Floats | None:
        return self._column(key) if key in self._rows.columns else None

    @property
    def values(self) -> Mapping[str, Floats]:
        return ByName(self.names, lambda name: self._column(("value", name)))

    @property
    def errors(self) -> Mapping[str, Floats]:
        """Standard deviations: 0 for a fixed parameter, infinite for an undetermined one."""
        return ByName(self.names, lambda name: self._column(("error", name)))

    @property
    def minimum(self) -> Floats:
        """The cost at the estimates."""
        return self._column("minimum" if "minimum" in self._rows.columns else "chi2")

    @property
    def chi2(self) -> Floats | None:
        """As `Result.chi2`, and so None for events."""
        return self._optional("chi2")

    @property
    def ndf(self) -> Floats | None:
        return self._optional("ndf")

    @cached_property
    def pvalues(self) -> Floats | None:
        """From the chi2 distribution. None if the cost has no such test."""
        if not self._has_pvalues:
            return None
        return summary.whole(summary.pvalues(self._rows), len(self)).reshape(self._shape)

    @property
    def converged(self) -> Flags:
        """Whether `fit` would have returned, and not raised."""
        return self._rows.status.reshape(self._shape) < table.FAILED

    @property
    def failed(self) -> int:
        """How many fits gave no result."""
        return int(np.count_nonzero(~self.converged))

    @property
    def status(self) -> np.ndarray[Any, np.dtype[np.object_]]:
        """``"converged"``, ``"at-bound"``, ``"undetermined"``, ``"doubtful"``, ``"failed"`` or
        ``"bad-input"``.
        """
        return np.array(table.STATUSES, object).take(self._rows.status.reshape(self._shape))

    @property
    def messages(self) -> Mapping[int, str]:
        """By position, the error or warning that `fit` would have given; for the first 10,000."""
        return dict(self._rows.messages)

    def to_pandas(self) -> Any:
        """A data frame of the `columns`, with a row for each fit."""
        columns = self.columns()
        columns[[*columns][-1]] = pd.Categorical.from_codes(self._rows.status, table.STATUSES)
        index = None if self.groups is None else pd.Index(self.groups, name="group")
        return pd.DataFrame(columns, index)

    def columns(self) -> dict[str, Any]:
        """All arrays by name. Beside ``tau`` stands ``tau_error``, and ``status`` is the last."""
        columns = self._named_columns()
        figures = {"chi2": self.chi2, "ndf": self.ndf, "pvalue": self.pvalues}
        shared: dict[str, Any] = {key: each for key, each in figures.items() if each is not None}
        if self.chi2 is None:
            shared["minimum"] = self.minimum
        shared["converged"] = self.converged
        shared["status"] = self.status
        frame = {name: self.values[name] for name in self.names}
        for label, column in (*columns, *shared.items()):
            while label in frame:  # a parameter keeps its name, even if that is ndf
                label += "_"
            frame[label] = column
        return {label: column.reshape(-1) for label, column in frame.items()}

    def _named_columns(self) -> list[tuple[str, Floats]]:
        return [(f"{name}_error", column) for name, column in self.errors.items()]

    def report(self) -> str:
        """The range of each parameter, and how the fits ended."""
        good = self.converged
        quantiles = {
            name: (
                *np.quantile(self.values[name][good], [0, 0.5, 1]),
                np.quantile(self.errors[name][good], 0.5, method="lower"),
            )
            for name in self.names
            if good.any()
        }
        return batch_report(summary.status_counts(self._rows), quantiles, self._rows.messages)

    def __repr__(self) -> str:
        return printable(self.report())
