"""Working out the summary of a fit."""

from collections.abc import Hashable, Iterator

import numpy as np
import pandas as pd
import xarray as xr
from arviz_stats.base import array_stats

from bambi_pzy._bambi import Model
from bambi_pzy._bambi.design.design import Design, design_of
from bambi_pzy._bambi.design.groups import remote_groups
from bambi_pzy._bambi.results.calibration import possible_clusters
from bambi_pzy._bambi.results.fitted import Fitted
from bambi_pzy._bambi.results.views import Variable, group_counts, reported_variables
from bambi_pzy._bambi.storage.record import CALIBRATED
from bambi_pzy.core.diagnostics.measures import (
    contour_probability,
    information_kept,
    robust_r2,
    serial_correlation,
)
from bambi_pzy.core.numerics.arrays import Floats
from bambi_pzy.core.numerics.linalg import serial_blas
from bambi_pzy.core.regression.centring import Centring
from bambi_pzy.core.weighting.result import KINDS
from bambi_pzy.diagnostics import interval_ends
from bambi_pzy.labels import row_names, top_rows
from bambi_pzy.report.result import Summary

# The limits at which PyMC warns.
MOST_R_HAT = 1.01
LEAST_ESS_PER_CHAIN = 100
PLAIN_Z = 4.5  # independent errors reach it in one table of 10,000 with 30 groups; of 500 with 10
PLAIN_CORRELATION = 0.2  # below it, a standard error is too small by under a fifth
SERIAL_DRAWS = 20  # their mean leaves a twentieth of one draw's Monte Carlo variance


@serial_blas()
def summary(
    model: Model,
    idata: xr.DataTree,
    *,
    prob: float = 0.95,
    labels: Hashable | None = None,
    max_labels: int = 5,
) -> Summary:
    """Report the estimates, how well the model fits, which rows lost weight, and the settings.

    Parameters
    ----------
    model : bambi.Model
        A model of the PZY family.
    idata : xarray.DataTree
        Its fit, which may be saved or calibrated, and is not changed.
    prob : float, default 0.95
        The probability of the equal-tailed intervals.
    labels : str, optional
        The column that names the rows. By default the index.
    max_labels : int, default 5
        How many of the lowest weights to list.

    Returns
    -------
    Summary
        It prints as text, and shows as HTML in a notebook.

    Examples
    --------
    >>> import bambi as bmb, bambi_pzy
    >>> model = bmb.Model("log_light ~ log_te", bambi_pzy.load_data("stars_cyg"), family="pzy")
    >>> report = bambi_pzy.summary(model, model.fit(random_seed=1))
    >>> list(report.coefficients.index)
    ['Intercept', 'log_te', 'sigma']
    >>> int(report.kinds.loc["bad leverage", "rows"])
    4
    """
    fitted, design, ends = Fitted.of(model, idata), design_of(model), interval_ends(prob)
    weights, counts = fitted.likelihood.weights, design.response.counts
    counts = np.ones(len(weights)) if counts is None else counts
    kinds = pd.Categorical(design.weights.kind, KINDS)
    lowest = _lowest(design, weights, kinds, labels, max_labels)

    variables = list(reported_variables(model, fitted.posterior))
    coefficients = pd.concat([_estimates(variable, ends) for variable in variables])
    mu, sd = fitted.at_some_draws()
    information = _information(design, counts / sd.mean(axis=0) ** 2, weights)
    # The coefficients of mu come first, in the order of the design's columns.
    coefficients["information"] = np.append(
        information, np.full(len(coefficients) - len(information), np.nan)
    )
    return Summary(
        coefficients=coefficients,
        terms=_joint_tests(variables),
        r2=robust_r2(mu, sd, counts * weights**2),
        error_sd=fitted.errors.sd,
        kinds=pd.Series(weights)
        .groupby(kinds, observed=False)
        .agg(rows="size", mean_weight="mean")
        .set_axis(pd.Index(KINDS, name="kind")),
        lowest=lowest,
        remote=remote_groups(model, fitted.likelihood),
        settings=dict(_settings(fitted)),
        warnings=(
            *design.warnings,
            *_fit_warnings(fitted, coefficients),
            *_serial_warning(fitted, mu, sd),
        ),
        prob=prob,
        _widths={variable.name: len(variable.labels) for variable in variables},
    )


def _estimates(variable: Variable, ends: list[float]) -> pd.DataFrame:
    draws = np.moveaxis(variable.draws, -1, 0)  # (columns, chains, draws)
    lower, upper = np.quantile(draws, ends, axis=(1, 2))
    columns = {
        "estimate": draws.mean(axis=(1, 2)),
        "sd": draws.std(axis=(1, 2), ddof=1),
        "lower": lower,
        "upper": upper,
        "r_hat": array_stats.rhat(draws) if draws.shape[1] > 1 else np.nan,
        # ArviZ takes draws with a range under 1e-15 for constant.
        "ess": array_stats.ess(draws / np.abs(draws).max(axis=(1, 2), keepdims=True)),
    }
    return pd.DataFrame(columns, pd.Index(variable.labels, name="term"))


def _information(design: Design, precision: Floats, weights: Floats) -> Floats:
    problem = design.problem
    centre = design.centres["mu"][: problem.common] * problem.intercept
    centring = Centring(centre, problem.intercept)
    return information_kept(problem.predictors[: problem.common], centring, precision, weights)


def _joint_tests(variables: list[Variable]) -> pd.DataFrame:
    wide = [each for each in variables if each.is_coefficient and len(each.labels) > 1]
    columns = {
        "columns": np.array([len(each.labels) for each in wide], dtype=int),
        "p_zero": np.array([contour_probability(np.vstack(list(each.draws))) for each in wide]),
    }
    return pd.DataFrame(columns, pd.Index([each.name for each in wide], name="term"))


def _lowest(
    design: Design, weights: Floats, kinds: pd.Categorical, labels: Hashable | None, count: int
) -> pd.DataFrame:
    """List the rows of lowest weight. One that is not far out in a predictor is so in ``y``.

    Parameters
    ----------
    design : Design
    weights : ndarray of shape (rows,)
        The fit's own.
    kinds : pandas.Categorical
        Each row's kind, by the model's pilot.
    labels : str or None
        The column that names the rows, or None for the index.
    count : int
        The most rows to list.
    """
    names, rows = row_names(design.table.rows, labels), top_rows(-weights, weights < 1, count)
    problem, own = design.problem, design.weights
    leverage, residual = own.leverage[rows], own.residual[rows]
    column, _ = design.weighting.law.geometry.farthest(problem.predictors[:, rows])
    is_far = leverage > np.where(kinds[rows] == KINDS[0], np.abs(residual), own.leverage_limit)
    columns = {
        "weight": weights[rows],
        "kind": np.asarray(kinds[rows]),
        "residual": residual,
        "leverage": leverage,
        "column": np.array([*problem.names, problem.response])[np.where(is_far, column, -1)],
    }
    return pd.DataFrame(columns, names[rows])


def _settings(fitted: Fitted) -> Iterator[tuple[str, str]]:
    model, posterior, response = fitted.model, fitted.posterior, fitted.likelihood.response
    yield "Formula", "; ".join(model.formula.get_all_formulas())
    yield "Family", str(model.family)
    yield "Likelihood", fitted.likelihood.describe()
    if len(fitted.relative):
        problem = design_of(model).problem
        yield "Scale", fitted.relative.describe(problem.predictors, problem.names)
    yield "Errors", fitted.errors.describe()

    rows = [f"{len(response.y):,}"]
    if dropped := len(model.data) - len(response.y):
        rows.append(f"{dropped:,} more dropped as incomplete")
    if response.censoring is not None:
        rows.append(f"{np.count_nonzero(response.censoring):,} censored")
    if response.counts is not None:
        rows.append(f"counted as {response.counts.sum():,.10g}")
    rows += [f"{count:,} groups of {factor}" for factor, count in group_counts(model).items()]
    yield "Rows", "; ".join(rows)

    draws = f"{posterior.sizes['chain']} × {posterior.sizes['draw']:,}"
    if sampler := posterior.attrs.get("inference_method"):
        draws += f" by the sampler '{sampler}'"
    yield "Draws", draws + ", calibrated" * (CALIBRATED in posterior.attrs)


def _fit_warnings(fitted: Fitted, table: pd.DataFrame) -> Iterator[str]:
    least_ess = LEAST_ESS_PER_CHAIN * fitted.posterior.sizes["chain"]
    unmixed = table.index[(table["r_hat"] > MOST_R_HAT) | (table["ess"] < least_ess)]
    if len(unmixed):
        more = f" and {len(unmixed) - 1} more" * (len(unmixed) > 1)
        yield (
            f"R-hat is above {MOST_R_HAT} or the ESS below {least_ess} for '{unmixed[0]}'{more}. "
            "Fit with more draws."
        )
    statistics = fitted.idata.children.get("sample_stats", xr.DataTree()).variables
    if "diverging" in statistics and (count := int(statistics["diverging"].values.sum())):
        yield f"{count:,} of the draws diverged. Fit with a higher target_accept."
    # The tolerance allows for another machine's rounding in an iterated fit.
    if not np.allclose(fitted.likelihood.weights, design_of(fitted.model).weights.weights, 0, 1e-4):
        yield (
            "The fit was made with other weights than the model now gives. The weights shown are "
            "the fit's, but the kinds, residuals and leverages are the model's."
        )


def _serial_warning(fitted: Fitted, mu: Floats, sd: Floats) -> Iterator[str]:
    """Name the factor, if any, along whose rows the residuals are most plainly correlated."""
    if CALIBRATED in fitted.posterior.attrs:
        return
    some = slice(None, None, -(-len(mu) // SERIAL_DRAWS))
    residuals = (design_of(fitted.model).problem.y - mu[some]) / sd[some]
    found = []
    for name, codes in possible_clusters(fitted.model):
        correlation, z = serial_correlation(residuals, fitted.likelihood.response.y, codes)
        if z > PLAIN_Z and correlation > PLAIN_CORRELATION:
            found.append((z, correlation, name))
    if found:
        _, correlation, name = max(found)
        yield (
            f"Successive residuals within '{name}' have a correlation of about {correlation:.1f}, "
            f"so the intervals may be too narrow. Use calibrate(model, idata, cluster={name!r})."
        )
