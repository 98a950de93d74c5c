"""The colours and habits that all plots share. Matplotlib's own settings are left alone."""

from typing import TYPE_CHECKING, Any

from talweg.errors import InputError
from talweg.present.content import visible

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# The palette of Okabe and Ito (2008), which colour-blind readers can tell apart.
BLUE, VERMILION, SKY = "#0072B2", "#D55E00", "#56B4E9"
PALETTE = (BLUE, VERMILION, "#009E73", "#CC79A7", "#E69F00", SKY)
INK, GREY, PALE = "#222222", "#777777", "#AAAAAA"
_DASHES = ("-", "--", "-.", ":")


def series(position: int) -> dict[str, Any]:
    """The colour and dashes of one line among several, so that they differ in black and white."""
    return {
        "color": PALETTE[position % len(PALETTE)],
        "linestyle": _DASHES[position % len(_DASHES)],
    }


def new_figure(width: float, height: float) -> "Figure":
    """A figure of so many inches that ``plt.show()`` knows of."""
    import matplotlib.pyplot as plt

    return plt.figure(figsize=(width, height), layout="constrained")


def figure_of(axes: "Axes") -> "Figure":
    """The whole figure, also for axes in a part of one."""
    return axes.figure.figure


def given_axes(axes: Any, counts: tuple[int, ...]) -> list["Axes"]:
    """The user's axes as a flat list, which must have one of these lengths."""
    import numpy as np
    from matplotlib.axes import Axes

    found = list(np.ravel(np.asarray(axes, dtype=object)))
    if len(found) not in counts or not all(isinstance(each, Axes) for each in found):
        wanted = " or ".join(map(str, dict.fromkeys(counts)))
        raise InputError(f"axes: give {wanted} Matplotlib axes, as from plt.subplots.")
    return found


def literal(text: str) -> str:
    """Text that Matplotlib shows as it is, and never reads as a formula."""
    return visible(text).replace("$", r"\$")


def label(axes: "Axes", x: str | None = None, y: str | None = None) -> None:
    """Name the axes, and give them the common look."""
    if x is not None:
        axes.set_xlabel(literal(x))
    if y is not None:
        axes.set_ylabel(literal(y))
    axes.tick_params(which="both", direction="in", top=True, right=True)
