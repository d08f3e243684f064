"""Calibrated intervals, and sensitivity to ``k``."""

from collections.abc import Hashable, Iterable
from dataclasses import replace
from typing import Any

import pandas as pd
import xarray as xr

from bambi_pzy._bambi import Model
from bambi_pzy._bambi.design.design import design_of
from bambi_pzy._bambi.results.calibration import adjusted_posterior
from bambi_pzy._bambi.results.refit import with_settings
from bambi_pzy._bambi.results.views import named_coefficients
from bambi_pzy._bambi.storage.record import GROUP
from bambi_pzy.core.weighting.result import LOW_WEIGHT


def calibrate(model: Model, idata: xr.DataTree, cluster: Hashable | None = None) -> xr.DataTree:
    """Adjust the coefficients' draws for unequal noise or for clustered rows.

    An ordinary fit needs no calibration. This one is for noise that grows along a predictor, and
    for rows that are correlated within units, as in a panel. It applies the sandwich adjustment of
    Yang, Wang and He (2016), and leaves the means as they are.

    Parameters
    ----------
    model : bambi.Model
        A PZY model with one sigma, and no censoring or truncation.
    idata : xarray.DataTree
        Its fit, which is not changed.
    cluster : str, optional
        The column that says which unit each row belongs to. It need not be in the formula. A model
        with group terms needs it: usually it is their factor.

    Returns
    -------
    xarray.DataTree
        A new tree, without the groups that were computed from the old draws. Its draws are not a
        posterior: use them for intervals, and ``idata`` for comparing models.

    Examples
    --------
    >>> import bambi as bmb, bambi_pzy
    >>> model = bmb.Model("log_light ~ log_te", bambi_pzy.load_data("stars_cyg"), family="pzy")
    >>> adjusted = bambi_pzy.calibrate(model, model.fit(random_seed=1))
    >>> round(float(adjusted.posterior["log_te"].mean()))
    3
    """
    groups = {"posterior": adjusted_posterior(model, idata, cluster)}
    for name in (
        "sample_stats",
        "observed_data",
        "constant_data",
        GROUP,
        "prior",
        "prior_predictive",
    ):
        if name in idata.children:
            groups[name] = idata[name].to_dataset()
    return xr.DataTree.from_dict(groups).copy(deep=True)


def interval_ends(prob: float) -> list[float]:
    """Return the quantiles that bound an equal-tailed interval."""
    if not 0 < prob < 1:
        raise ValueError(f"'prob' must lie between 0 and 1, got {prob!r}.")
    return [(1 - prob) / 2, (1 + prob) / 2]


def k_sensitivity(
    model: Model, ks: Iterable[float] = (1, 2, 3, 5), *, prob: float = 0.95, **kwargs: Any
) -> pd.DataFrame:
    """Refit for several values of ``k``, with the same priors, to see what depends on it.

    Parameters
    ----------
    model : bambi.Model
        A model of the PZY family, which is not changed.
    ks : iterable of float, default (1, 2, 3, 5)
    prob : float, default 0.95
        The probability of the equal-tailed intervals.
    **kwargs
        Arguments of ``fit``, such as ``random_seed``.

    Returns
    -------
    pandas.DataFrame
        One row for each ``k`` and common ``term``, with the posterior mean as ``estimate``, the
        interval's ``lower`` and ``upper`` ends, the number of rows ``down_weighted`` (weight under
        1) and the number ``below_half``.

    Examples
    --------
    >>> import bambi as bmb, bambi_pzy
    >>> model = bmb.Model("log_light ~ log_te", bambi_pzy.load_data("stars_cyg"), family="pzy")
    >>> list(bambi_pzy.k_sensitivity(model, ks=(1, 3)).term)
    ['Intercept', 'log_te', 'Intercept', 'log_te']
    """
    own = design_of(model).weighting.settings
    variants = [replace(own, k=k) for k in ks]
    if not variants:
        raise ValueError("'ks' must hold at least one value of k.")
    ends = interval_ends(prob)
    rows = []
    for settings in variants:
        variant = with_settings(model, settings)
        weights = design_of(variant).weights.weights
        for term, draws in named_coefficients(variant, variant.fit(**kwargs)).items():
            interval = draws.quantile(ends)
            counts = (weights < 1).sum(), (weights < LOW_WEIGHT).sum()
            rows.append((settings.k, term, draws.mean(), *interval, *counts))
    names = ["k", "term", "estimate", "lower", "upper", "down_weighted", "below_half"]
    return pd.DataFrame(rows, columns=names)
