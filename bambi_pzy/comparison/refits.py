"""Cross-validation by refitting."""

import warnings
from dataclasses import replace
from numbers import Integral
from typing import Any

import arviz_stats as azs
import numpy as np
import pandas as pd
import xarray as xr
from arviz_stats.utils import ELPDData
from numpy.typing import ArrayLike

from bambi_pzy._bambi import Model
from bambi_pzy._bambi.results.refit import FIT_ARGUMENTS, Refits
from bambi_pzy._bambi.results.views import require_scores, training_table
from bambi_pzy.core.numerics.arrays import Integers
from bambi_pzy.progress import progress

LEAST_LOG = np.log(np.finfo(float).tiny)


def refit_loo(
    model: Model,
    idata: xr.DataTree,
    folds: int | str | ArrayLike | None = None,
    *,
    group_by: str | ArrayLike | None = None,
    **kwargs: Any,
) -> ELPDData:
    """Cross-validate by refitting, with the weights and the error law learnt afresh in every fold.

    Use it where ``az.loo`` warns of high Pareto k, or with few rows. It takes any family. Every
    refit has the priors of ``model``.

    Parameters
    ----------
    model : bambi.Model
    idata : xarray.DataTree
        The model's fit to all rows. It is not changed.
    folds : int, str or array_like, optional
        By default each row is left out in turn. A number asks for that many random folds, which
        are the same for every model of the same rows. An array gives each row's fold. A column's
        name leaves out each of its groups in turn, and scores their rows as those of a new group.
    group_by : str or array_like, optional
        A column's name, or each row's group. Groups then take the place of rows: folds keep them
        whole, and by default hold one each.
    **kwargs
        Arguments of ``fit``, such as ``random_seed``, ``draws`` and ``progressbar``.

    Returns
    -------
    ELPDData
        Pointwise, so that ``az.compare`` accepts it. If groups are left out, each is one point,
        with the sum of its rows' scores. So ``se`` and ``dse`` allow for what those rows share.

    Examples
    --------
    >>> import bambi as bmb, bambi_pzy
    >>> model = bmb.Model("Y ~ X1 + X2 + X3", bambi_pzy.load_data("hbk"), family="pzy")
    >>> bambi_pzy.refit_loo(model, model.fit(), folds=5).n_folds
    5
    """
    if unknown := sorted(kwargs.keys() - FIT_ARGUMENTS):
        raise TypeError(f"refit_loo() does not take the argument '{unknown[0]}', and nor does fit.")
    require_scores(model, "'model'")
    table, groups = training_table(model), None
    if group_by is not None:
        groups = _labels(table, group_by, "group_by")
    elif isinstance(folds, str):
        groups = _labels(table, folds, "folds")
    split = _split(table, folds, groups)

    scored = idata.copy()
    model.compute_log_likelihood(scored)
    with progress("Refitting", enabled=bool(kwargs.get("progressbar", True))) as report:
        result = azs.loo_kfold(scored, Refits(model, kwargs, report), pointwise=True, **split)
    return result if groups is None else _by_group(result, *groups)


def _labels(table: pd.DataFrame, given: str | ArrayLike, argument: str) -> tuple[Integers, Any]:
    """Return each row's code, and the labels that they stand for, of a column or an array."""
    if isinstance(given, str):
        if given not in table.columns:
            raise ValueError(
                f"'{argument}' must name a column of the model's table, got '{given}'."
            )
        values, subject = table[given].to_numpy(), f"'{argument}' names the column '{given}', which"
    else:
        values, subject = np.asarray(given), f"'{argument}'"
        if values.shape != (len(table),):
            raise ValueError(
                f"{subject} must have one value for each of the model's {len(table)} rows, but its "
                f"shape is {values.shape}."
            )
    codes, levels = pd.factorize(values, sort=True)
    if missing := np.count_nonzero(codes < 0):
        raise ValueError(f"{subject} is missing in {missing} rows.")
    if len(levels) < 2:
        raise ValueError(f"{subject} has only one value.")
    return codes, levels


def _split(
    table: pd.DataFrame, folds: int | str | ArrayLike | None, groups: tuple[Integers, Any] | None
) -> dict[str, Any]:
    """Return the arguments that make ``az.loo_kfold`` form the folds."""
    units = np.arange(len(table)) if groups is None else groups[0]
    count = units.max() + 1
    if folds is None:
        return {"folds": units}
    if isinstance(folds, Integral):
        if not 2 <= int(folds) <= count:
            kind = "rows" if groups is None else "groups"
            raise ValueError(f"'folds' must lie between 2 and the {count} {kind}, got {folds}.")
        return {"k": int(folds), "group_by": None if groups is None else units}
    codes, _ = _labels(table, folds, "folds")
    if len(np.unique([units, codes], axis=1).T) > count:
        raise ValueError("'folds' must keep each group of 'group_by' whole.")
    return {"folds": codes}


def _by_group(result: Any, codes: Integers, levels: Any) -> ELPDData:
    """Return pointwise scores with each group as one point."""
    scores, penalties = (
        xr.DataArray(np.bincount(codes, values), {"group": levels}, "group")
        for values in (result.elpd_i, result.p_kfold_i)
    )
    if scores.min() < LEAST_LOG:
        warnings.warn(
            f"A group scores {float(scores.min()):,.0f}, which underflows in the stacking weights "
            "of az.compare. Give it method='BB-pseudo-BMA'. Its other columns are not affected.",
            stacklevel=3,
        )
    se = float(np.sqrt(len(levels) * scores.var()))
    return replace(result, elpd_i=scores, p_kfold_i=penalties, se=se, n_data_points=len(levels))
