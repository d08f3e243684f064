"""What the plots share: axes, markers, legends and scales."""

from typing import Any, Literal

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FixedLocator, NullLocator, StrMethodFormatter

from bambi_pzy.core.numerics.arrays import Floats
from bambi_pzy.plots.labels import PLAIN


def new_axes(ax: Axes | None) -> Axes:
    """Return the axes given, or else those of a new figure."""
    return plt.subplots(layout="constrained")[1] if ax is None else ax


def dots(
    ax: Axes, x: Floats, y: Floats, marker: str, colour: str, label: str, *, hollow: bool = False
) -> None:
    """Draw points, smaller and fainter as they grow in number."""
    if len(x):
        crowding = min(1.0, (1000 / len(x)) ** 0.25)
        ax.plot(
            x,
            y,
            linestyle="none",
            marker=marker,
            color=colour,
            markerfacecolor="none" if hollow else colour,
            markeredgecolor=colour,
            markeredgewidth=1.2 * crowding,
            markersize=5.5 * crowding,
            alpha=0.85 * crowding**0.5,
            rasterized=len(x) > 2000,
            zorder=1.9 + len(x) * 1e-12,  # the denser cloud on top, where it is not lost
            label=label,
        )


def guide(ax: Axes) -> dict[str, Any]:
    """Return the style of a reference line."""
    return {"color": ax.xaxis.label.get_color(), "linewidth": 0.8, "alpha": 0.6, "zorder": 1}


def finish(ax: Axes, xlabel: str, ylabel: str, columns: int = 2) -> None:
    """Name the axes, and put the legend above them, where it hides nothing."""
    ax.set_xlabel(xlabel, **PLAIN)
    ax.set_ylabel(ylabel, **PLAIN)
    if ax.get_legend_handles_labels()[0]:
        legend = ax.legend(
            loc="lower center",
            bbox_to_anchor=(0.5, 1),
            ncols=columns,
            frameon=False,
            fontsize="small",
        )
        for text in legend.get_texts():
            text.set(**PLAIN)
        for line in legend.get_lines():
            line.set(alpha=1, markersize=5.5, markeredgewidth=1.2)


def compress(ax: Axes, axis: Literal["x", "y"], values: Floats, limit: float) -> None:
    """Turn an axis logarithmic beyond ``limit``, if far values would squash those within it."""
    decades = np.log10(max(np.abs(values).max() / limit, 1))
    if decades < np.log10(5):
        return
    getattr(ax, f"set_{axis}scale")("symlog", linthresh=limit, linscale=max(decades / 2, 0.5))
    powers = 10.0 ** np.arange(0, np.log10(limit) + decades + 1, np.ceil(decades / 4))
    ticks = np.outer(powers, (1, 2, 5) if decades < 2 else (1,)).ravel()
    ticks = ticks[ticks > 0.6 * limit]
    own = getattr(ax, f"{axis}axis")
    own.set_major_locator(FixedLocator([*-ticks[::-1], 0, *ticks]))
    own.set_major_formatter(StrMethodFormatter("{x:.3g}"))
    own.set_minor_locator(NullLocator())
    ax.autoscale(axis=axis)
