"""Fresh effects for the groups that a refit of any family has not seen.

One draw of such an effect for each posterior draw is too few to land near a remote group.
"""

from collections.abc import Iterator

import numpy as np
import xarray as xr
from bambi import Model
from bambi.utils import get_aliased_name
from scipy.special import ndtri

from bambi_pzy._bambi.inference.draws import bare_posterior
from bambi_pzy._bambi.inference.factors import sd_name
from bambi_pzy._bambi.inference.priors import is_normal_about_zero
from bambi_pzy.core.numerics.arrays import Integers
from bambi_pzy.core.prediction.new_groups import unseen_levels

REDRAWS = 16  # of 4,000 draws each, which puts about 90 of them beyond 3 sd on either side


def redrawn(
    model: Model, idata: xr.DataTree, fitted: Integers, rng: np.random.Generator
) -> Iterator[xr.DataTree]:
    """Yield copies of a fit to some rows, each with fresh effects for the groups that had none.

    Together the copies' effects are a Latin hypercube sample.
    Effects with another prior than the usual keep the sampler's own draws from it.

    Parameters
    ----------
    model : bambi.Model
        Of any family, with all rows.
    idata : xarray.DataTree
    fitted : ndarray
        The positions of the rows that ``idata`` was fitted to.
    rng : Generator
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
