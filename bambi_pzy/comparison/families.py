"""Fitting several families or formulas, and comparing them by leave-one-out."""

import sys
from collections.abc import Iterable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import arviz_stats as azs
import numpy as np
import pandas as pd
import xarray as xr

from bambi_pzy._bambi import Model
from bambi_pzy._bambi.compat import make_model
from bambi_pzy._bambi.family import PZY
from bambi_pzy._bambi.results.views import has_errors, require_scores, training_rows
from bambi_pzy.core.numerics.arrays import Floats, blocks
from bambi_pzy.memory import require_memory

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
    """Fit one or several formulas under one or several families, and compare them by LOO.

    ``elpd`` scores every row, outliers included. ``trimmed_mae`` says which family predicts the
    typical row best: it is the mean absolute error of the leave-one-out predictive median, in the
    response's units, after each family has dropped its own worst rows.

    Parameters
    ----------
    formula : str, bambi.Formula, or a sequence or mapping of them
        They may use names from the caller's scope, as in ``bambi.Model``. Several must have the
        same response and keep the same rows. A mapping gives each its label.
    data : pandas.DataFrame
    families : sequence or mapping, default ("gaussian", "t", "pzy")
        Family names or objects. A mapping gives each its label. With several formulas, one family
        is enough.
    priors : mapping, optional
        From a family's label to its priors, such as ``{"t": {"nu": 2}}``.
    trim : float, default 0.2
        The share of rows that ``trimmed_mae`` drops.
    **kwargs
        Arguments of ``bambi.Model``, such as ``dropna``, and of ``fit``, such as ``random_seed``.

    Returns
    -------
    Comparison
        Its models are labelled by family, by formula, or as "family: formula" if both vary.

    Examples
    --------
    >>> import bambi_pzy
    >>> stars = bambi_pzy.load_data("stars_cyg")
    >>> families = {"strict": bambi_pzy.PZY(k=1), "default": "pzy"}
    >>> result = bambi_pzy.compare_families("log_light ~ log_te", stars, families)
    >>> sorted(result.table.index)
    ['default', 'strict']
    >>> formulas = ["log_light ~ 1", "log_light ~ log_te"]
    >>> bambi_pzy.compare_families(formulas, stars, ["pzy"]).table.index[0]
    'log_light ~ log_te'
    """
    if not 0 <= trim < 1:
        raise ValueError(f"'trim' must be at least 0 and below 1, got {trim!r}.")
    formulas, labelled = _label(formula, "formula"), _label(families, "families")
    if len(formulas) * len(labelled) < 2:
        raise ValueError(
            f"'families' must hold at least two families, got {families!r}. Or give 'formula' a "
            "list of formulas."
        )
    priors = priors or {}
    if unknown := sorted(priors.keys() - labelled.keys()):
        raise ValueError(
            f"The keys of 'priors' must be among the families {list(labelled)}, got {unknown}. "
            "Give each family its own priors, as in priors={'t': {'nu': 2}}."
        )
    caller = sys._getframe(1)
    scope = {**caller.f_globals, **caller.f_locals}
    settings = {name: kwargs.pop(name) for name in _MODEL_ARGUMENTS if name in kwargs}
    models = {}
    for (name, family), (text, each) in product(labelled.items(), formulas.items()):
        label = name if len(formulas) == 1 else text if len(labelled) == 1 else f"{name}: {text}"
        models[label] = make_model(
            scope, each, data, family=family, priors=priors.get(name), **settings
        )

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
    return Comparison(_compared(scores).assign(trimmed_mae=pd.Series(errors)), models, fits)


def _compared(scores: dict[str, Any]) -> pd.DataFrame:
    """Call ``az.compare`` with each row's best score at 0, where stacking cannot underflow."""
    best = np.max([score.elpd_i for score in scores.values()], axis=0)
    shifted = {label: replace(score, elpd_i=score.elpd_i - best) for label, score in scores.items()}
    return azs.compare(shifted, round_to="none")


def _check_comparable(models: dict[str, Model], draws: int) -> None:
    """Refuse, before anything is fitted, what would fail afterwards."""
    # Each family keeps its log-likelihood and importance weights.
    arrays = 2 * len(models) + WORKING_ARRAYS
    first_label, first = next(iter(models.items()))
    for label, model in models.items():
        if not has_errors(model):
            raise ValueError(
                f"'families' cannot include '{label}': its response is not a number on a line, so "
                "it has no absolute error. Fit it yourself, and use az.compare."
            )
        require_scores(model, f"'{label}'")
        pair = f"'{first_label}' and '{label}'"
        if not np.array_equal(training_rows(model), training_rows(first)):
            raise ValueError(
                f"{pair} keep other rows, so their scores cannot be compared. Drop the rows that "
                "are incomplete for any of the formulas from 'data' first."
            )
        if _response(model) != _response(first):
            raise ValueError(
                f"{pair} have other responses, so their scores cannot be compared. For a "
                "transformed one, fit each yourself and give az.loo its log_jacobian."
            )
        require_memory(draws, len(model.response_term.data), arrays)


def _response(model: Model) -> bytes:
    """Return the values of the response, with any bounds, censoring or counts."""
    return np.asarray(model.response_term.data, dtype=float).tobytes()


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


def _label(given: Any, argument: str) -> dict[str, Any]:
    """Return one or several families or formulas by their labels."""

    def name(item: Any) -> str:
        if hasattr(item, "get_all_formulas"):
            return "; ".join(item.get_all_formulas())
        if isinstance(item, PZY) and str(item) != str(PZY()):
            return str(item)
        return str(getattr(item, "name", item))

    if isinstance(given, Mapping):
        return dict(given)
    items = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    labelled = {name(item): item for item in items}
    if len(labelled) < len(items):
        raise ValueError(f"Two of '{argument}' have the same name. Pass a dict of labels to them.")
    return labelled
