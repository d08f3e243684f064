"""Scoring the rows of groups that a refit has not seen, whose effects come from their prior.

One draw of such an effect for each posterior draw is too few: where groups differ by far more than
rows do, hardly any lands near a remote group, and its log score runs low.
"""

from collections.abc import Iterator

import numpy as np
import xarray as xr
from bambi import Model
from bambi.utils import get_aliased_name
from scipy.special import erfcx, log_ndtr, ndtri

from bambi_pzy._bambi.inference.priors import is_normal_about_zero
from bambi_pzy._bambi.inference.tree import sd_name
from bambi_pzy._bambi.results.draws import bare_posterior
from bambi_pzy.core.arrays import Floats, Integers, Mask
from bambi_pzy.core.likelihood import Likelihood

REDRAWS = 16  # of 4,000 draws each, which puts about 90 of them beyond 3 sd on either side


def unseen_levels(
    codes: Integers, levels: int, counts: Floats | None = None, values: Floats | float = 1.0
) -> Mask:
    """Flag the levels with no row that is counted and has a nonzero value to multiply."""
    counted = np.ones(len(codes)) if counts is None else counts
    return np.bincount(codes, counted * (values != 0), levels) == 0


def log_density_in_new_groups(
    rows: Likelihood, mu: Floats, sigma: Floats, variance: Floats
) -> Floats:
    """Return the predictive log-density, with a normal of some ``variance`` about ``mu``.

    The integral is exact: it is a normal-Laplace density. A row counted ``n`` times has
    one effect, and its Laplace density to the power ``n`` is again a Laplace kernel.
    """
    result, counts = rows.log_density(mu, sigma), rows.response.counts
    counts = np.ones(mu.shape[1]) if counts is None else counts
    new = variance.any(axis=0) & (counts > 0)
    rate, sd = (rows.predictive_weights / sigma)[:, new], np.sqrt(variance[:, new])
    z, width = (rows.response.y[new] - mu[:, new]) / sd, counts[new] * rate * sd
    halves = _log_half(z, width), _log_half(-z, width)
    result[:, new] = counts[new] * np.log(rate / 2) + np.logaddexp(*halves)
    return result


def _log_half(z: Floats, width: Floats) -> Floats:
    """Return ``log(exp(width² / 2 - width z) Φ(z - width))``, in forms that do not cancel."""
    near = np.log(erfcx(np.abs(width - z) / np.sqrt(2)) / 2) - z * z / 2
    return np.where(z < width, near, width * (width / 2 - z) + log_ndtr(z - width))


def redrawn(
    model: Model, idata: xr.DataTree, fitted: Integers, rng: np.random.Generator
) -> Iterator[xr.DataTree]:
    """Yield copies of a fit to some rows, each with fresh effects for the groups that had none.

    This serves any family and response. Together the copies' effects are a Latin hypercube sample.
    Effects with another prior than the usual keep the sampler's own draws from it.
    """
    posterior, fresh = bare_posterior(idata), {}
    for component in model.conditional_parameters.values():
        for term in component.group_specific_terms.values():
            unseen = unseen_levels(term.group_index[fitted], len(term.groups))
            if unseen.any() and is_normal_about_zero(term.prior):
                fresh[get_aliased_name(term)] = unseen, posterior[sd_name(term)]

    strata = {name: rng.integers(REDRAWS, size=posterior[name].shape) for name in fresh}
    for turn in range(REDRAWS if fresh else 1):
        for name, (unseen, sd) in fresh.items():
            old = posterior[name]
            # Each draw visits every coarse stratum once, and the draws share out its fine ones.
            count = old.sizes["chain"] * old.sizes["draw"]
            fine = rng.random((count, old.size // count)).argsort(axis=0).reshape(old.shape)
            quantiles = ((strata[name] + turn) % REDRAWS + (fine + 0.5) / count) / REDRAWS
            is_new = xr.DataArray(unseen, dims=old.dims[-1])
            posterior[name] = old.where(~is_new, old.copy(data=ndtri(quantiles)) * sd)
        fit = idata.copy()
        fit["posterior"] = posterior
        yield fit
