"""Units in the labels of a panel, and dates along its axis."""

from collections.abc import Mapping
from dataclasses import replace

from matplotlib import dates
from matplotlib.axes import Axes

from talweg.data.scales import Scale
from talweg.present.typeset import Verbatim, with_unit
from talweg.present.views import PlotData


def with_scales(
    panel: PlotData, scales: Mapping[str, Scale], given: tuple[str, ...], log_x: bool
) -> PlotData:
    """``given`` are the labels that the caller chose, which stay as they are."""
    x, y = scales.get("x") or scales.get(f"x[{str(panel.labels[0])!r}]"), scales.get("y")
    is_dated = x is not None and x.kind == "dates" and not log_x
    labels = list(panel.labels)
    for j, scale in enumerate((None if is_dated else x, y)):
        if scale and (not given[j] or isinstance(given[j], Verbatim)):
            labels[j] = with_unit(labels[j], scale.caption)
    if not (x and is_dated):
        return replace(panel, labels=(labels[0], labels[1]))
    origin = dates.date2num(x.origin)  # type: ignore[no-untyped-call]
    label = given[0] or ("Date" if labels[0] == "x" else labels[0]) + " (UTC)" * x.is_zoned
    line = replace(panel.line, x=panel.line.x + origin)
    return replace(panel, labels=(label, labels[1]), x=panel.x + origin, line=line, is_dated=True)


def show_dates(axes: Axes, panel: PlotData) -> None:
    if panel.is_dated:
        axes.xaxis_date()
        locator = dates.AutoDateLocator(minticks=3, maxticks=8)  # type: ignore[no-untyped-call]
        axes.xaxis.set_major_locator(locator)
        axes.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]
