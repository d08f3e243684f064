"""Comparing families and formulas by how well they predict."""

import sys
import warnings
from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass
from numbers import Integral
from typing import Any, ClassVar

import arviz_stats as azs
import numpy as np
import pandas as pd
import xarray as xr
from arviz_stats.utils import ELPDData, get_log_likelihood
from numpy.typing import ArrayLike
from scipy.special import logsumexp

from bambi_pzy._bambi import Model
from bambi_pzy._bambi.compat import make_model
from bambi_pzy._bambi.family import PZY
from bambi_pzy._bambi.results.refit import Refits, column_of_fitted_rows
from bambi_pzy._bambi.results.views import has_errors
from bambi_pzy.core.arrays import Floats, Integers, blocks
from bambi_pzy.memory import require_memory
from bambi_pzy.progress import progress

PENALTY_LIMIT = 0.4  # above it WAIC is unreliable (Vehtari, Gelman and Gabry, 2017)
WORKING_ARRAYS = 3  # of draws by rows, while one family is scored: mu, predictions and a temporary
_MODEL_ARGUMENTS = (
    "link",
    "categorical",
    "potentials",
    "dropna",
    "auto_scale",
    "noncentered",
    "center_predictors",
    "extra_namespace",
)


@dataclass(frozen=True, repr=False)
class Comparison:
    """The result of ``compare_families``. It prints as its table.

    Attributes
    ----------
    table : pandas.DataFrame
        The table of ``az.compare``, unrounded, with the extra column ``trimmed_mae``.
    models : dict of str to bambi.Model
    fits : dict of str to xarray.DataTree
        Each with its log-likelihood.
    """

    table: pd.DataFrame
    models: dict[str, Model]
    fits: dict[str, xr.DataTree]

    def __repr__(self) -> str:
        return self._rounded().to_string()

    def _repr_html_(self) -> str:
        return self._rounded().to_html()

    def _rounded(self) -> pd.DataFrame:
        errors = self.table["trimmed_mae"].map("{:.4g}".format)
        return self.table.round(2).assign(trimmed_mae=errors)


def compare_families(
    formula: Any,
    data: pd.DataFrame,
    families: Sequence[Any] | Mapping[str, Any] = ("gaussian", "t", "pzy"),
    *,
    priors: Mapping[str, dict[str, Any]] | None = None,
    trim: float = 0.2,
    **kwargs: Any,
) -> Comparison:
    """Fit one formula under several families, and compare them by leave-one-out.

    ``elpd`` scores every row, outliers included. ``trimmed_mae`` says which family predicts the
    typical row best: it is the mean absolute error of the leave-one-out predictive median, in the
    response's units, after each family has dropped its own worst rows.

    Parameters
    ----------
    formula : str or bambi.Formula
        It may use names from the caller's scope, as in ``bambi.Model``.
    data : pandas.DataFrame
    families : sequence or mapping, default ("gaussian", "t", "pzy")
        Family names or objects. A mapping gives each its label.
    priors : mapping, optional
        From a family's label to its priors, such as ``{"t": {"nu": 2}}``.
    trim : float, default 0.2
        The share of rows that ``trimmed_mae`` drops.
    **kwargs
        Arguments of ``bambi.Model``, such as ``dropna``, and of ``fit``, such as ``random_seed``.

    Returns
    -------
    Comparison

    Examples
    --------
    >>> import bambi_pzy
    >>> stars = bambi_pzy.load_data("stars_cyg")
    >>> families = {"strict": bambi_pzy.PZY(k=1), "default": "pzy"}
    >>> result = bambi_pzy.compare_families("log_light ~ log_te", stars, families)
    >>> sorted(result.table.index)
    ['default', 'strict']
    """
    if not 0 <= trim < 1:
        raise ValueError(f"'trim' must be at least 0 and below 1, got {trim!r}.")
    labelled, priors = _label(families), priors or {}
    if unknown := sorted(priors.keys() - labelled.keys()):
        raise ValueError(
            f"The keys of 'priors' must be among the families {list(labelled)}, got {unknown}. "
            "Give each family its own priors, as in priors={'t': {'nu': 2}}."
        )
    caller = sys._getframe(1)
    scope = {**caller.f_globals, **caller.f_locals}
    settings = {name: kwargs.pop(name) for name in _MODEL_ARGUMENTS if name in kwargs}
    models = {
        label: make_model(scope, formula, data, family=family, priors=priors.get(label), **settings)
        for label, family in labelled.items()
    }

    arguments = {"chains": 4, **kwargs}
    _check_comparable(models, (arguments["chains"] or 4) * (arguments.get("draws") or 1000))

    fits, scores, errors = {}, {}, {}
    for label, model in models.items():
        fits[label] = idata = model.fit(**arguments)
        posterior = idata["posterior"].to_dataset()
        model.compute_log_likelihood(idata)
        idata["posterior"] = posterior
        scores[label] = azs.loo(idata, pointwise=True)
        misses = np.sort(
            _loo_errors(model, idata, scores[label].log_weights, kwargs.get("random_seed"))
        )
        errors[label] = misses[: len(misses) - int(trim * len(misses))].mean()
    table = azs.compare(scores, round_to="none").assign(trimmed_mae=pd.Series(errors))
    return Comparison(table, models, fits)


def _check_comparable(models: dict[str, Model], draws: int) -> None:
    """Refuse, before anything is fitted, what would fail afterwards."""
    # Each family keeps its log-likelihood and importance weights.
    arrays = 2 * len(models) + WORKING_ARRAYS
    for label, model in models.items():
        if not has_errors(model):
            raise ValueError(
                f"'families' cannot include '{label}': its response is not a number on a line, so "
                "it has no absolute error. Fit it yourself, and use az.compare."
            )
        require_memory(draws, len(model.response_term.data), arrays)


def _loo_errors(model: Model, idata: xr.DataTree, log_weights: xr.DataArray, seed: Any) -> Floats:
    """Return each row's distance from the median of its leave-one-out predictive distribution.

    The median is the best guess under absolute error. Unlike ``mu``, it is on the response's scale
    in every family.
    """
    scratch, name = idata.copy(), model.response_term.name
    model.predict(scratch, kind="response", random_seed=np.random.default_rng(deepcopy(seed)))
    y = idata["observed_data"][name].to_numpy()
    draws, logs = (
        values.transpose("__obs__", "chain", "draw").to_numpy()
        for values in (scratch["posterior_predictive"][name], log_weights)
    )
    errors = np.empty(len(y))
    for rows in blocks(len(y), 256):
        values, weights = (part[rows].reshape(len(y[rows]), -1) for part in (draws, logs))
        median = np.quantile(values, 0.5, axis=1, method="inverted_cdf", weights=np.exp(weights))
        errors[rows] = np.abs(y[rows] - median)
    return errors


def _label(families: Sequence[Any] | Mapping[str, Any]) -> dict[str, Any]:
    def name(family: Any) -> str:
        if isinstance(family, PZY) and str(family) != str(PZY()):
            return str(family)
        return str(getattr(family, "name", family))

    if isinstance(families, str) or len(families) < 2:
        raise ValueError(f"'families' must hold at least two families, got {families!r}.")
    if isinstance(families, Mapping):
        return dict(families)
    labelled = {name(family): family for family in families}
    if len(labelled) < len(families):
        raise ValueError("Two of 'families' have the same name. Pass a dict from label to family.")
    return labelled


def refit_loo(
    model: Model, idata: xr.DataTree, folds: int | str | ArrayLike | None = None, **kwargs: Any
) -> ELPDData:
    """Cross-validate by refitting, with the weights worked out afresh in every fold.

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
    **kwargs
        Arguments of ``fit``, such as ``random_seed``, ``draws`` and ``progressbar``.

    Returns
    -------
    ELPDData
        Pointwise, so that ``az.compare`` accepts it.

    Examples
    --------
    >>> import bambi as bmb, bambi_pzy
    >>> model = bmb.Model("Y ~ X1 + X2 + X3", bambi_pzy.load_data("hbk"), family="pzy")
    >>> bambi_pzy.refit_loo(model, model.fit(), folds=5).n_folds
    5
    """
    scored = idata.copy()
    model.compute_log_likelihood(scored)
    n = scored["log_likelihood"].sizes["__obs__"]
    if isinstance(folds, Integral):
        if not 2 <= int(folds) <= n:
            raise ValueError(f"'folds' must lie between 2 and the {n} rows, got {folds}.")
        split: dict[str, Any] = {"k": int(folds)}
    elif isinstance(folds, str):
        split = {"folds": _folds_by_column(model, folds)}
    else:
        split = {"folds": np.arange(n) if folds is None else np.asarray(folds)}
    with progress("Refitting", enabled=bool(kwargs.get("progressbar", True))) as report:
        return azs.loo_kfold(scored, Refits(model, kwargs, report), pointwise=True, **split)


def _folds_by_column(model: Model, name: str) -> Integers:
    if name not in model.data.columns:
        raise ValueError(f"'folds' must name a column of the model's table, got '{name}'.")
    codes, levels = pd.factorize(column_of_fitted_rows(model, name))
    if missing := np.count_nonzero(codes < 0):
        raise ValueError(f"'folds' names the column '{name}', which is missing in {missing} rows.")
    if len(levels) < 2:
        raise ValueError(f"'folds' names the column '{name}', which has only one value.")
    return codes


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
