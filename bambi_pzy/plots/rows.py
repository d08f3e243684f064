"""Plots with a point for each row: its weight, its kind and its influence."""

import warnings
from collections.abc import Callable, Hashable
from functools import partial
from typing import NamedTuple

import arviz_stats as azs
import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes

from bambi_pzy._bambi import Model
from bambi_pzy._bambi.design.design import design_of
from bambi_pzy._bambi.design.groups import group_table
from bambi_pzy._bambi.results.views import fitted_log_likelihood, training_table
from bambi_pzy.comparison.waic import PENALTY_LIMIT, waic
from bambi_pzy.core.numerics.arrays import Floats, Integers
from bambi_pzy.core.numerics.robust import weight_law
from bambi_pzy.core.weighting.pilot.remote import group_law
from bambi_pzy.core.weighting.result import KINDS, LOW_WEIGHT
from bambi_pzy.labels import row_names, top_rows
from bambi_pzy.plots.canvas import compress, dots, finish, guide, new_axes
from bambi_pzy.plots.kinds import dots_by_kind, rows_to_label
from bambi_pzy.plots.labels import label_points

MOST_ROWS = 2000


class _Factor(NamedTuple):
    """A factor of each row's weight, the distance that it falls with, and the curve to draw."""

    name: str
    distance: Floats
    value: Floats
    law_name: str
    law: Callable[[Floats], Floats]
    cutoff: float


def plot_weights(
    model: Model,
    *,
    by: str | None = None,
    labels: Hashable | None = None,
    max_labels: int = 8,
    ax: Axes | None = None,
) -> Axes:
    """Plot weight against distance, with the law's curve and its cutoff.

    Under ``method="mm"`` a weight is the product of two factors, so each row appears twice: at its
    leverage and at its absolute residual. It is labelled at the smaller factor. The leverage factor
    can lie below the law that predictions use, most of all if the row does not fit or is isolated.

    Parameters
    ----------
    model : bambi.Model
        A model of the PZY family, fitted or not.
    by : str, optional
        A grouping factor, to plot its groups in place of the rows. They have their own labels.
    labels : str, optional
        The column that names the rows. By default the index.
    max_labels : int, default 8
        How many of the lowest weights to label.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
    """
    if by is not None:
        if labels is not None:
            raise ValueError("'labels' names rows, so it cannot be given with 'by'.")
        return _plot_groups(model, by, max_labels, ax)
    design = design_of(model)
    names, weights = row_names(design.table.rows, labels), design.weights
    named = top_rows(-weights.weights, weights.weights < LOW_WEIGHT, max_labels)
    if weights.method == "mm":
        size, limit = np.abs(weights.residual), 1 + weights.k

        def fit_law(residual: Floats) -> Floats:
            return weight_law(residual, limit) ** 2

        law, fit = design.weighting.law, fit_law(size)
        rest = weights.weights / np.maximum(fit, weights.weights)
        factors = [
            _Factor(
                "leverage factor", weights.leverage, rest, "predictive law", law.at, law.cutoff
            ),
            _Factor("residual factor", size, fit, "its law", fit_law, limit),
        ]
        axis_labels = "leverage, or absolute standardised residual", "factor of the weight"
    else:
        curve, limit = partial(weight_law, cutoff=weights.cutoff), weights.cutoff
        factors = [_Factor("weight", weights.distances, weights.weights, "its law", curve, limit)]
        axis_labels = "joint distance", "weight"
    return _draw_factors(factors, axis_labels, named, names, ax)


def _plot_groups(model: Model, by: str, max_labels: int, ax: Axes | None) -> Axes:
    table = group_table(model, by).dropna()
    if table.empty:
        raise ValueError(f"The groups of '{by}' have no distances: the response has a short scale.")
    distance, weight = table["distance"].to_numpy(), table["weight"].to_numpy()
    design = design_of(model)
    limit = design.weighting.groups[by].cutoff if by in design.likelihood.group_weights else np.inf
    factor = _Factor("weight", distance, weight, "its law", partial(group_law, cutoff=limit), limit)
    named = top_rows(-weight, weight < LOW_WEIGHT, max_labels)
    axis_labels = "distance from the other groups", f"weight of each group of {by}"
    return _draw_factors([factor], axis_labels, named, table.index, ax)


def _draw_factors(
    factors: list[_Factor],
    axis_labels: tuple[str, str],
    named: Integers,
    names: pd.Index,
    ax: Axes | None,
) -> Axes:
    """Draw each factor's points, and its law if that has a cutoff. Label the ``named`` points."""
    ax = new_axes(ax)
    x = np.array([factor.distance for factor in factors])
    y = np.array([factor.value for factor in factors])
    widest = max([1, *(factor.cutoff for factor in factors if factor.cutoff < np.inf)])
    for i, factor in enumerate(factors):
        limit, colour, dashes = factor.cutoff, f"C{i}", ("-", "--")[i]
        dots(ax, x[i], y[i], "o^"[i], colour, factor.name, hollow=True)
        if limit == np.inf:
            continue
        grid = np.append(
            [0, limit], limit + np.geomspace(1e-3, max(x.max(), 2 * widest) - limit, 300)
        )
        label = f"{factor.law_name}, cutoff {limit:.2f}"
        ax.plot(grid, factor.law(grid), dashes, color=colour, linewidth=1, label=label)
        ax.axvline(limit, linestyle=dashes, **guide(ax))
    compress(ax, "x", x, widest)
    ax.set_xlim(left=0)
    ax.set_ylim(-0.05, 1.05)
    finish(ax, *axis_labels)
    smaller = y[:, named].argmin(axis=0)
    label_points(ax, x[smaller, named], y[smaller, named], names[named])
    return ax


def plot_outlier_map(
    model: Model, *, labels: Hashable | None = None, max_labels: int = 8, ax: Axes | None = None
) -> Axes:
    """Plot standardised residual against leverage, with the four kinds of row marked off.

    Parameters
    ----------
    model : bambi.Model
        A model of the PZY family, fitted or not.
    labels : str, optional
        The column that names the rows. By default the index.
    max_labels : int, default 8
        How many of the lowest weights to label.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
    """
    design = design_of(model)
    names, weights = row_names(design.table.rows, labels), design.weights
    x, y = weights.leverage, weights.residual
    far, large = weights.leverage_limit, weights.residual_limit
    named = rows_to_label(design, max_labels)

    ax = new_axes(ax)
    dots_by_kind(ax, x, y, design)
    ax.axvline(far, linestyle="--", **guide(ax))
    for side in (-large, large):
        ax.axhline(side, linestyle="--", **guide(ax))
    ax.update_datalim([(0, -1.3 * large), (1.6 * far, 1.5 * large)])
    ax.margins(0.06, 0.12)
    compress(ax, "x", x, far)
    compress(ax, "y", y, large)
    ax.set_xlim(left=-0.05 * far)

    corners = [(0, -large), (0, 1), (1, -large), (1, 1)]
    for kind, (right, height) in zip(KINDS, corners, strict=True):
        on_top = height > 0
        ax.annotate(
            kind,
            (right, height),
            (4 - 8 * right, -4 if on_top else 3),
            xycoords=("axes fraction", "axes fraction" if on_top else "data"),
            textcoords="offset points",
            ha="right" if right else "left",
            va="top" if on_top else "bottom",
            fontsize="small",
            fontstyle="italic",
            bbox={"facecolor": ax.get_facecolor(), "edgecolor": "none", "alpha": 0.7, "pad": 1},
        )
    finish(ax, "leverage", "standardised residual")
    label_points(ax, x[named], y[named], names[named])
    return ax


def plot_influence(
    model: Model,
    idata: xr.DataTree,
    *,
    labels: Hashable | None = None,
    max_labels: int = 5,
    ax: Axes | None = None,
) -> Axes:
    """Plot each row's Pareto k against its pointwise WAIC penalty, for any family.

    Both grow with the row's influence on the posterior. Beyond the dashed lines, PSIS-LOO and WAIC
    respectively are unreliable for the row. Of a larger table, the 2,000 rows with the largest
    penalties are shown.

    Parameters
    ----------
    model : bambi.Model
    idata : xarray.DataTree
        Its fit, which is not changed and needs no log-likelihood.
    labels : str, optional
        The column that names the rows. By default the index.
    max_labels : int, default 5
        How many of the most influential rows to label.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
    """
    names, suffix = row_names(training_table(model), labels), ""
    rows = np.arange(len(names))
    if len(rows) > MOST_ROWS:
        few = idata.isel(
            chain=[0], draw=slice(None, None, -(-idata["posterior"].sizes["draw"] // 50))
        )
        rough = fitted_log_likelihood(model, few, rows).var(("chain", "draw")).to_numpy()
        rows = np.argsort(-rough)[:MOST_ROWS]
        suffix = f" (top {MOST_ROWS:,} of {len(names):,} rows)"
    scored = xr.DataTree.from_dict(
        {
            "posterior": idata["posterior"].to_dataset().drop_dims("__obs__", errors="ignore"),
            "log_likelihood": fitted_log_likelihood(model, idata, rows).to_dataset(name="y"),
        }
    )
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # they say what the plot shows
        loo, x = azs.loo(scored, pointwise=True), waic(scored).p_i.to_numpy()
    y = loo.pareto_k.to_numpy()
    unreliable = (x > PENALTY_LIMIT) | (y > loo.good_k)
    named = top_rows(x + x.max() * unreliable, np.isfinite(y), max_labels)

    ax = new_axes(ax)
    dots(ax, x[~unreliable], y[~unreliable], "o", "C0", "within both limits", hollow=True)
    dots(ax, x[unreliable], y[unreliable], "x", "C1", "beyond a limit")
    if x.max() > PENALTY_LIMIT / 10:
        ax.axvline(PENALTY_LIMIT, linestyle="--", **guide(ax))
    ax.axhline(loo.good_k, linestyle="--", **guide(ax))
    ax.margins(0.08)
    ax.ticklabel_format(axis="x", scilimits=(-2, 4))
    finish(ax, "pointwise WAIC penalty" + suffix, "Pareto k")
    label_points(ax, x[named], y[named], names[rows[named]])
    return ax
