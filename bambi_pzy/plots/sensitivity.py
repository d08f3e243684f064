"""The coefficients as ``k`` varies."""

from collections.abc import Sequence
from itertools import cycle
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from bambi_pzy._bambi import Model
from bambi_pzy.diagnostics import k_sensitivity
from bambi_pzy.labels import shorten
from bambi_pzy.plots.canvas import finish

MOST_TERMS = 6  # two rows of panels


def plot_k_sensitivity(
    source: pd.DataFrame | Model,
    *,
    terms: Sequence[str] | None = None,
    ax: Axes | Sequence[Axes] | None = None,
) -> Any:
    """Plot each coefficient's interval for each ``k``, with the number of rows down-weighted.

    Parameters
    ----------
    source : pandas.DataFrame or bambi.Model
        The result of ``k_sensitivity``, or a model to run it on.
    terms : sequence of str, optional
        The coefficients to show. By default all but the intercept, or if they are over six, the six
        whose estimates move most, relative to the width of their intervals.
    ax : matplotlib.axes.Axes or sequence of them, optional
        One for each term, or one for all to share. By default each term gets a panel.

    Returns
    -------
    matplotlib.axes.Axes, or an array of them if there are several panels
    """
    table = source if isinstance(source, pd.DataFrame) else k_sensitivity(source)
    known = list(table["term"].unique())
    axes = None if ax is None else np.ravel(np.array(ax, dtype=object))
    note = ""
    if terms is None:
        terms = [term for term in known if term != "Intercept"] or known
        room = MOST_TERMS if axes is None or len(axes) == 1 else len(axes)
        if len(terms) > room:
            note = f"The {room} terms that move most; {len(terms) - room:,} more are left out"
            terms = list(_movement(table)[terms].nlargest(room).index)
    terms = [terms] if isinstance(terms, str) else list(terms)
    if not terms or not set(terms) <= set(known):
        raise ValueError(f"'terms' must be among {known}, got {terms}.")
    axes = _panels(len(terms)) if axes is None else axes
    shared = len(axes) < len(terms)
    if len(axes) not in (1, len(terms)):
        raise ValueError(f"'ax' must hold 1 or {len(terms)} axes, got {len(axes)}.")

    for i, (term, panel, marker) in enumerate(zip(terms, cycle(axes), cycle("os^Dv<>P"))):
        rows = table[table["term"] == term].sort_values("k")
        at = np.arange(len(rows)) + shared * 0.6 * ((i + 0.5) / len(terms) - 0.5)
        colour, name = f"C{i * shared}", shorten(term)
        panel.vlines(at, rows["lower"], rows["upper"], color=colour)
        panel.plot(at, rows["estimate"], marker, color=colour, label=name if shared else None)
        ticks = [f"{k:g}\n({n:,})" for k, n in zip(rows["k"], rows["down_weighted"], strict=True)]
        panel.set_xticks(np.arange(len(rows)), ticks)
        panel.set_xlim(-0.5, len(rows) - 0.5)
        finish(panel, "k (rows down-weighted)", "coefficient" if shared else name, columns=3)
    if note and ax is None:
        axes[0].figure.suptitle(note)
    elif note:  # the figure's title is the user's
        axes[0].set_xlabel(f"{axes[0].get_xlabel()}\n{note}")
    return axes[0] if len(axes) == 1 else axes


def _movement(table: pd.DataFrame) -> pd.Series:
    """Return the range of each term's estimates, in widths of its median interval."""
    terms = table.assign(width=table["upper"] - table["lower"]).groupby("term")
    return (terms["estimate"].max() - terms["estimate"].min()) / terms["width"].median()


def _panels(count: int) -> np.ndarray:
    columns = min(count, 3)
    rows = -(-count // columns)
    size = None if count == 1 else (3.6 * columns, 3.2 * rows)
    axes = plt.subplots(rows, columns, figsize=size, layout="constrained", squeeze=False)[1].ravel()
    for spare in axes[count:]:
        spare.remove()
    return axes[:count]
