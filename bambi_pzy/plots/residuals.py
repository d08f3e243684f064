"""The residuals of a fit."""

from collections.abc import Hashable, Sequence

import matplotlib.pyplot as plt
import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from scipy.special import ndtr

from bambi_pzy._bambi import Model
from bambi_pzy._bambi.design.design import design_of
from bambi_pzy._bambi.results.fitted import Fitted
from bambi_pzy.core.diagnostics.quantile_plot import normal_scores, quantile_residuals
from bambi_pzy.core.likelihood.noise import SIGMA_TO_SD
from bambi_pzy.labels import row_names
from bambi_pzy.plots.canvas import compress, finish, guide
from bambi_pzy.plots.kinds import dots_by_kind, rows_to_label
from bambi_pzy.plots.labels import label_points


def plot_residuals(
    model: Model,
    idata: xr.DataTree,
    *,
    labels: Hashable | None = None,
    max_labels: int = 5,
    ax: Sequence[Axes] | None = None,
) -> np.ndarray:
    """Plot residuals against fitted values and against normal quantiles, with rows marked by kind.

    Fitted values include any group effects. Residuals are in standard deviations of the noise,
    ``sigma √(π/2)``. A censored row is a triangle: at its bound in the first panel, and spread over
    the normal tail beyond it in the second, which allows for truncation too. A curve there shows
    the error law that the fit predicts ordinary rows with.

    Parameters
    ----------
    model : bambi.Model
        A model of the PZY family.
    idata : xarray.DataTree
        Its fit, which is not changed.
    labels : str, optional
        The column that names the rows. By default the index.
    max_labels : int, default 5
        How many of the lowest weights to label.
    ax : sequence of two matplotlib.axes.Axes, optional

    Returns
    -------
    numpy.ndarray of two matplotlib.axes.Axes
    """
    fitted, design = Fitted.of(model, idata), design_of(model)
    names, named = row_names(design.table.rows, labels), rows_to_label(design, max_labels)
    if ax is None:
        ax = plt.subplots(1, 2, figsize=(10, 4.4), layout="constrained")[1]
    axes = np.ravel(np.array(ax, dtype=object))
    if len(axes) != 2:
        raise ValueError(f"'ax' must hold 2 axes, one for each panel, got {len(axes)}.")

    response, limit = design.response, design.weights.residual_limit
    mu, sd = fitted.at_mean()
    quantiles = quantile_residuals(response, mu, sd)
    scores = normal_scores(quantiles, response.counts)
    axes[0].axhline(0, **guide(axes[0]))
    diagonal = np.linspace(scores.min(), scores.max(), 100)  # it bends on a compressed axis
    axes[1].plot(diagonal, diagonal, **guide(axes[1]))
    expected = fitted.errors.quantile(ndtr(diagonal)) / SIGMA_TO_SD
    axes[1].plot(diagonal, expected, color="C0", linewidth=1, label="error law")
    panels = ("fitted value", mu, (response.y - mu) / sd), ("normal quantile", scores, quantiles)
    for panel, (name, x, y) in zip(axes, panels, strict=True):
        dots_by_kind(panel, x, y, design)
        compress(panel, "y", y, max(limit, scores.max()))
        finish(panel, name, "residual, in standard deviations")
        label_points(panel, x[named], y[named], names[named])
    return axes
