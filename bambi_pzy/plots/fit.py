"""The fit along one predictor."""

from collections.abc import Hashable, Mapping
from itertools import cycle

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from bambi_pzy._bambi import Model
from bambi_pzy._bambi.design.design import design_of
from bambi_pzy._bambi.results.fitted import Fitted
from bambi_pzy._bambi.results.views import grid_along, mean_draws
from bambi_pzy.diagnostics import interval_ends
from bambi_pzy.labels import row_names, shorten
from bambi_pzy.plots.canvas import finish, new_axes
from bambi_pzy.plots.kinds import dots_by_kind, rows_to_label
from bambi_pzy.plots.labels import PLAIN, label_points

MOST_TICKS = 50  # upright names in small type that fit along a figure of the default width
# The other fits' colours, dashes and markers. C0 to C3 are taken by our fit and the kinds of row.
STYLES = (("C4", "--", "s"), ("C8", ":", "^"), ("C6", "-.", "v"), ("C5", (0, (9, 2)), "P"))


def plot_fit(
    model: Model,
    idata: xr.DataTree,
    x: str | None = None,
    *,
    others: Mapping[str, tuple[Model, xr.DataTree]] | None = None,
    labels: Hashable | None = None,
    max_labels: int = 8,
    prob: float = 0.95,
    ax: Axes | None = None,
) -> Axes:
    """Plot the data along one predictor, with the posterior line and its band.

    Other predictors are held at their median or commonest level, and group effects at zero. The
    points are then partial residuals: each lies as far from the line as its row does from its own
    fitted value. They are marked by kind, and censored rows are triangles.

    Parameters
    ----------
    model : bambi.Model
        A model of the PZY family.
    idata : xarray.DataTree
        Its fit, which is not changed.
    x : str, optional
        A column, or a term such as ``"np.log(body)"``. By default the first numeric predictor.
    others : mapping, optional
        From a label to the ``(model, idata)`` of a fit of any family, to draw as a line.
    labels : str, optional
        The column that names the rows. By default the index.
    max_labels : int, default 8
        How many of the lowest weights to label.
    prob : float, default 0.95
        The probability of the band.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
    """
    fitted, design, others = Fitted.of(model, idata), design_of(model), others or {}
    ends = interval_ends(prob)
    for label, (other, _) in others.items():
        if other.response_term.name != model.response_term.name:
            raise ValueError(f"'{label}' in 'others' has another response than 'model'.")
    names, named = row_names(design.table.rows, labels), rows_to_label(design, max_labels)
    grid = grid_along(model, x, [other for other, _ in others.values()])
    draws = mean_draws(model, idata, grid.rows)
    band = np.quantile(draws, ends, axis=0)
    y, ylabel = design.response.y, model.response_term.name
    if grid.held is not None:
        y = y - fitted.at_mean()[0] + fitted.at_mean(grid.held)[0]
        ylabel += ", partial residual"

    ax, at, seen, by_level = new_axes(ax), grid.positions, grid.observed, bool(grid.levels)
    if grid.levels:
        seen = seen + np.random.default_rng(0).uniform(-0.3, -0.05, len(seen))
        _name_levels(ax, grid.levels)
    dots_by_kind(ax, seen, y, design)
    quantile = f", {model.family.quantile} quantile" if model.family.quantile else ""
    own = f"{model.family.name}{quantile}, {100 * prob:g}% interval"
    if by_level:
        ax.plot(at + 0.05, draws.mean(axis=0), "D", color="C0", label=own)
        ax.vlines(at + 0.05, *band, color="C0")
    else:
        ax.plot(at, draws.mean(axis=0), color="C0", label=own)
        ax.fill_between(at, *band, color="C0", alpha=0.25, linewidth=0, zorder=2)
    for i, ((label, fit), (colour, dashes, marker)) in enumerate(
        zip(others.items(), cycle(STYLES))
    ):
        ax.plot(
            at + by_level * 0.1 * (i + 1.5),
            mean_draws(*fit, grid.rows).mean(axis=0),
            linestyle="none" if by_level else dashes,
            marker=marker if by_level else "none",
            color=colour,
            label=label,
        )
    finish(ax, grid.label, ylabel)
    label_points(ax, seen[named], y[named], names[named])
    return ax


def _name_levels(ax: Axes, levels: list[str]) -> None:
    """Put a factor's levels on the x-axis, upright if crowded, and only some if very many."""
    at = range(0, len(levels), -(-len(levels) // MOST_TICKS))
    names = [shorten(levels[i]) for i in at]
    ax.set_xticks(at, names, rotation=90 * (sum(map(len, names)) > 45), **PLAIN)
    if len(at) > MOST_TICKS / 2:
        ax.tick_params(axis="x", labelsize="x-small")
