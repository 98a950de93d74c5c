"""The ranked table that `Result.impacts` gives."""

from collections.abc import Iterator, Mapping
from typing import Any

lazy import pandas as pd
lazy from matplotlib.figure import Figure

from talweg.api.arguments import count
from talweg.errors import InputError
from talweg.inference.impacts import Impact
from talweg.spelling import printable
lazy from talweg.present.content import visible
lazy from talweg.present.search_plots import plot_impacts


class Impacts(Mapping[str, Impact]):
    """An `Impact` for each nuisance parameter by name, the largest first."""

    def __init__(self, name: str, rows: Mapping[str, Impact]) -> None:
        self.name, self._rows = name, dict(rows)

    def __getitem__(self, name: str) -> Impact:
        return self._rows[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._rows)

    def __len__(self) -> int:
        return len(self._rows)

    def __repr__(self) -> str:
        lines = {f"Impacts on {self.name}": ["pull", "constraint", "up", "down"]}
        for name, row in self.items():
            known = (
                [f"{row.pull:+.2f}", f"{row.constraint:.2f}"] if row.constraint > 0 else ["", ""]
            )
            lines[f"  {name}"] = [*known, f"{row.up:+#.3g}", f"{row.down:+#.3g}"]
        width = max(len(visible(name)) for name in lines)
        rows = (
            visible(name).ljust(width) + ("{:>12}" * 4).format(*row) for name, row in lines.items()
        )
        return printable("\n".join(rows))

    def to_pandas(self) -> Any:
        """A data frame with a row for each nuisance parameter."""
        return pd.DataFrame([*self.values()], pd.Index([*self], name="parameter"), Impact._fields)

    def plot(self, axes: Any = None, *, most: int = 20) -> Figure:
        """The shifts and the pulls of the first so many."""
        if not self:
            raise InputError(f"plot: the fit has no free parameter beside {self.name}.")
        return plot_impacts(dict([*self.items()][: count(most, "most", 1)]), self.name, axes)
