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
from bambi_pzy.plots.canvas import finish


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
        The coefficients to show. By default all but the intercept.
    ax : matplotlib.axes.Axes or sequence of them, optional
        One for each term, or one for all to share. By default each term gets a panel.

    Returns
    -------
    matplotlib.axes.Axes, or an array of them if there are several panels
    """
    table = source if isinstance(source, pd.DataFrame) else k_sensitivity(source)
    known = list(table["term"].unique())
    if terms is None:
        terms = [term for term in known if term != "Intercept"] or known
    terms = [terms] if isinstance(terms, str) else list(terms)
    if not terms or not set(terms) <= set(known):
        raise ValueError(f"'terms' must be among {known}, got {terms}.")
    axes = _panels(len(terms)) if ax is None else np.ravel(np.array(ax, dtype=object))
    shared = len(axes) < len(terms)
    if len(axes) not in (1, len(terms)):
        raise ValueError(f"'ax' must hold 1 or {len(terms)} axes, got {len(axes)}.")

    for i, (term, panel, marker) in enumerate(zip(terms, cycle(axes), cycle("os^Dv<>P"))):
        rows = table[table["term"] == term].sort_values("k")
        at = np.arange(len(rows)) + shared * 0.6 * ((i + 0.5) / len(terms) - 0.5)
        colour = f"C{i * shared}"
        panel.vlines(at, rows["lower"], rows["upper"], color=colour)
        panel.plot(at, rows["estimate"], marker, color=colour, label=term if shared else None)
        ticks = [f"{k:g}\n({n:,})" for k, n in zip(rows["k"], rows["down_weighted"], strict=True)]
        panel.set_xticks(np.arange(len(rows)), ticks)
        panel.set_xlim(-0.5, len(rows) - 0.5)
        finish(panel, "k (rows down-weighted)", "coefficient" if shared else term, columns=3)
    return axes[0] if len(axes) == 1 else axes


def _panels(count: int) -> np.ndarray:
    columns = min(count, 3)
    rows = -(-count // columns)
    size = None if count == 1 else (3.6 * columns, 3.2 * rows)
    axes = plt.subplots(rows, columns, figsize=size, layout="constrained", squeeze=False)[1].ravel()
    for spare in axes[count:]:
        spare.remove()
    return axes[:count]
