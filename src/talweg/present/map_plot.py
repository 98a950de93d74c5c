"""An image as three maps: the data, the fit and the residuals."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import CenteredNorm, LogNorm, Normalize

from talweg.arrays import Floats
from talweg.present import style
from talweg.present.views import Image


def draw_maps(axes: Sequence[Axes], image: Image, pull_label: str, is_log: bool) -> None:
    """On three axes. The data and the fit share one scale of colours."""
    both = np.array([image.data, image.fitted])
    both = both[np.isfinite(both) & ((both > 0) | (not is_log))]
    least = image.data[image.data > 0].min(initial=both.max()) / 3  # a model's tail has no end
    low = max(both.min(), least) if is_log else both.min()
    scale = (LogNorm if is_log else Normalize)(low, both.max())
    for each, values, title in zip(axes, (image.data, image.fitted), ("Data", "Fit"), strict=False):
        mesh = _map(each, image, values, title, norm=scale, cmap="viridis")
    _bar(axes[1], mesh, image.labels[2])
    draw_map(axes[2], image, pull_label)
    for each in axes[1:]:
        each.set_ylabel("")
        each.tick_params(labelleft=False)


def draw_map(axes: Axes, image: Image, pull_label: str = "Pull") -> None:
    """The residuals alone, in colours that are white at 0."""
    largest = float(np.max(abs(image.residuals), where=np.isfinite(image.residuals), initial=0.0))
    scale = CenteredNorm(halfrange=max(largest, 1e-300 if pull_label == "Residual" else 3.0))
    mesh = _map(axes, image, image.residuals, "Data − fit", norm=scale, cmap="RdBu_r")
    _bar(axes, mesh, pull_label)


def _map(axes: Axes, image: Image, values: Floats, title: str, **colours: Any) -> Any:
    mesh = axes.pcolormesh(image.x, image.y, values, rasterized=True, **colours)
    axes.set_facecolor(style.PALE)
    axes.set_title(title, fontsize="medium")
    steps = [np.ptp(centres) / (len(centres) - 1) for centres in (image.x, image.y)]
    has_square_pixels = (
        np.isclose(steps[0], steps[1], rtol=0.05) and 0.3 < len(image.y) / len(image.x) < 2
    )
    axes.set_box_aspect(len(image.y) / len(image.x) if has_square_pixels else None)
    style.label(axes, *image.labels[:2])
    return mesh


def _bar(axes: Axes, mesh: Any, label: str) -> None:
    axes.figure.colorbar(mesh, axes.inset_axes((1.04, 0, 0.05, 1)), label=style.literal(label))
