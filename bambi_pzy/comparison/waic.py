"""The widely applicable information criterion."""

import warnings
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import xarray as xr
from arviz_stats.utils import ELPDData, get_log_likelihood
from scipy.special import logsumexp

PENALTY_LIMIT = 0.4  # above it WAIC is unreliable (Vehtari, Gelman and Gabry, 2017)


@dataclass(kw_only=True, repr=False)
class WAIC(ELPDData):
    """ArviZ's ``ELPDData``, with each row's share of the penalty ``p`` as ``p_i``."""

    _kind: ClassVar[str] = "waic"
    p_i: xr.DataArray


def waic(idata: xr.DataTree, *, var_name: str | None = None) -> WAIC:
    """Compute the widely applicable information criterion, as an elpd, for any family.

    Parameters
    ----------
    idata : xarray.DataTree
        A fit with a ``log_likelihood`` group.
    var_name : str, optional
        The variable to score, if the group has several.

    Returns
    -------
    WAIC
        The total ``elpd`` with its ``se`` and penalty ``p``, and the pointwise ``elpd_i`` and
        ``p_i``. ``az.compare`` accepts a dict of these.

    Warns
    -----
    UserWarning
        If a row's penalty exceeds 0.4, where WAIC becomes unreliable.

    Examples
    --------
    >>> import bambi as bmb, bambi_pzy
    >>> model = bmb.Model("log_light ~ log_te", bambi_pzy.load_data("stars_cyg"), family="pzy")
    >>> bambi_pzy.waic(model.fit(idata_kwargs={"log_likelihood": True})).elpd_i.shape
    (47,)
    """
    if "log_likelihood" not in idata.children:
        raise ValueError("'idata' has no log-likelihood. Call model.compute_log_likelihood(idata).")
    values, dims = get_log_likelihood(idata, var_name=var_name), ("chain", "draw")
    samples = values.sizes["chain"] * values.sizes["draw"]
    penalty = values.var(dims, ddof=1)
    pointwise = values.reduce(logsumexp, dims) - np.log(samples) - penalty
    if unreliable := int((penalty > PENALTY_LIMIT).sum()):
        warnings.warn(
            f"The WAIC penalty exceeds {PENALTY_LIMIT} for {unreliable} of {penalty.size} rows, "
            "so WAIC may be unreliable. Prefer az.loo or bambi_pzy.refit_loo.",
            stacklevel=2,
        )
    return WAIC(
        elpd=float(pointwise.sum()),
        se=float(np.sqrt(pointwise.size * pointwise.var())),
        p=float(penalty.sum()),
        n_samples=samples,
        n_data_points=pointwise.size,
        scale="log",
        warning=unreliable > 0,
        good_k=np.nan,
        elpd_i=pointwise,
        p_i=penalty,
    )
