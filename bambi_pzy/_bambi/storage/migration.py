"""Fits of formats 1 to 3: one scale for all rows, Laplace errors and no group weights."""

from dataclasses import replace

import numpy as np
import xarray as xr
from bambi import Model, Prior
from bambi.utils import get_aliased_name

from bambi_pzy._bambi.design.design import design_of
from bambi_pzy._bambi.design.support import UnsupportedError, require_only, sampled_variables
from bambi_pzy._bambi.design.terms import level_coords
from bambi_pzy._bambi.inference.draws import bare_posterior, coefficient_draws, parameter_draws
from bambi_pzy._bambi.inference.priors import sigma_prior
from bambi_pzy._bambi.storage.reading import is_bare, own_record, read_record, stored_weights
from bambi_pzy._bambi.storage.record import Record
from bambi_pzy.core.likelihood.likelihood import Likelihood
from bambi_pzy.core.numerics.arrays import Floats, Integers
from bambi_pzy.core.sampling.priors import log_scale_prior
from bambi_pzy.core.weighting.pilot.relative_scale import RelativeScale
from bambi_pzy.core.weighting.result import Weights

DRAWS_TO_CHECK = 20
LARGEST_SCORE = 5  # in standard deviations of a single draw's, which chance does not reach


def migrate(model: Model, idata: xr.DataTree) -> Record:
    """Return the record that an old fit would have today, with the same results."""
    design, attrs = design_of(model), idata["posterior"].attrs
    record, is_first = own_record(design), attrs["pzy_format"] == 1
    if is_first and not is_bare(design, idata, "observed_data"):  # always the published model
        weights = stored_weights(idata)
        rows = _format_1_rows(model, idata, *weights)
        likelihood = Likelihood(design.response, *weights[:, rows])
        record = replace(record, likelihood=likelihood, scale_limits=None)
    elif not is_first and not is_bare(design, idata):
        record = read_record(model, idata)
    scale = 1 / float(attrs.get("pzy_consistency", 1))  # format 3 rescaled sigma under normal noise
    law = replace(record.law, relative=RelativeScale.constant(len(design.problem.predictors)))
    likelihood = replace(record.likelihood, scale=scale, group_weights={})
    return replace(record, likelihood=likelihood, law=law)


def _format_1_rows(
    model: Model, idata: xr.DataTree, weights: Floats, predictive: Floats
) -> Integers:
    """Return where each of the model's rows lies in the fit, or raise a ``ValueError``.

    Format 1 holds the response and the weights of each row, but no predictors.

    Parameters
    ----------
    model : bambi.Model
    idata : xarray.DataTree
    weights, predictive : ndarray of shape (rows,)
        The stored weights and predictive weights, in the fit's order.
    """
    design = design_of(model)
    own, y = design.response.y, next(iter(idata["observed_data"].data_vars.values())).to_numpy()

    def same(first: Floats, second: Floats) -> bool:
        tolerance = 1e-4 * design.weighting.pilot.scale
        return first.shape == second.shape and np.allclose(first, second, 1e-14, tolerance)

    if not same(np.sort(y), np.sort(own)):
        raise ValueError(
            f"'idata' was fitted to other values of '{design.problem.response}' than the model "
            "holds. Make the model from the training rows, and pass new rows as data=."
        )
    # Rows that share a response are told apart by which weights they are likely to have had.
    likely = _likely_weights(design.weights, weights, predictive)
    stored = np.array([predictive, weights])

    def paired(direction: int) -> Integers:
        rows = np.empty(len(y), dtype=np.intp)
        rows[np.lexsort([*likely, own])] = np.lexsort([*(direction * stored), y])
        return rows

    def misfit(rows: Integers) -> float:
        return float(np.abs(stored[:, rows] - likely).sum())

    # Responses in the same order nearly always mean rows in the same order. Only sorting by the
    # response hides a reordering, and then the pairing is far from the best.
    rows, unmoved = paired(1), np.arange(len(y))
    if same(y, own) and misfit(unmoved) <= 0.8 * misfit(rows) + 0.2 * misfit(paired(-1)):
        rows = unmoved
    _check_terms(model, idata)
    _check_residuals(model, idata, weights[rows])
    return rows


def _likely_weights(own: Weights, weights: Floats, predictive: Floats) -> Floats:
    """Deal a fit's weights out to the model's rows, by the ranks of their distances."""

    def by_rank(values: Floats, distances: Floats) -> Floats:
        return np.sort(values)[np.argsort(np.argsort(-distances))]

    leverage_factor = by_rank(predictive, own.leverage)
    if own.method == "quadrant":
        return np.array([leverage_factor, by_rank(weights, own.distances)])
    residual_factor = by_rank(weights / predictive, np.abs(own.residual))
    return np.array([leverage_factor, leverage_factor * residual_factor])


def _check_terms(model: Model, idata: xr.DataTree) -> None:
    mu, known = model.parameters["mu"], dict(sampled_variables(model))
    hyperparameters = tuple(f"{get_aliased_name(t)}_" for t in mu.group_specific_terms.values())
    for name in map(str, bare_posterior(idata).data_vars):
        if name not in known and not name.startswith(hyperparameters):
            raise ValueError(
                f"'idata' has draws of '{name}', which the model lacks. Make the model with the "
                "same formula. If you added that variable yourself, drop it for this call."
            )
    for term in mu.common_terms.values():
        for name, levels in level_coords(term).items():
            if not np.array_equal(idata["posterior"].coords.get(name, ()), levels):
                raise ValueError(f"'idata' was fitted to other levels of '{term.name}'.")


def _check_residuals(model: Model, idata: xr.DataTree, weights: Floats) -> None:
    """Refuse draws whose sigma does not go with the residuals of the model's predictors.

    The slope of the log-posterior in log sigma, ``Σ w|r| / sigma - n`` plus the prior's, has mean 0
    and a variance of about ``n``. Other predictors leave larger residuals.
    """
    try:
        require_only(model)
        prior = np.array(sigma_prior(model))
    except UnsupportedError:
        return
    if not isinstance(model.parameters["sigma"].prior, Prior):
        return
    problem, posterior = design_of(model).problem, idata["posterior"].to_dataset()
    sigmas = parameter_draws(model, posterior, "sigma")[:, 0]
    step, n = max(len(sigmas) // DRAWS_TO_CHECK, 1), len(weights)
    coefficients, scores = coefficient_draws(model.parameters["mu"], posterior), []
    for draw, sigma in zip(coefficients[::step], sigmas[::step], strict=True):
        level, slopes = np.split(draw, [int(problem.intercept)])
        total = weights @ np.abs(problem.y - level.sum() - slopes @ problem.predictors)
        scores.append(total / sigma - n + log_scale_prior(prior, np.log(sigma))[1])
    if np.mean(scores) > LARGEST_SCORE * np.sqrt(n):
        raise ValueError(
            "'idata' was fitted to other predictors than the model holds: its sigma is too small "
            "for their residuals. Make the model with the same formula, rows and prior of sigma."
        )
