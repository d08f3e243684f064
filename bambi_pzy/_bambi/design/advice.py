"""Warnings about models that can be fitted but are probably not what was meant."""

import os
import warnings
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import bambi
import numpy as np
import pandas as pd

from bambi_pzy._bambi.compat import raw_values
from bambi_pzy._bambi.design.design import Design
from bambi_pzy._bambi.design.terms import column_names, slope_terms
from bambi_pzy.core.numerics.arrays import Mask
from bambi_pzy.core.numerics.linalg import serial_blas
from bambi_pzy.core.numerics.robust import median
from bambi_pzy.core.regression.centring import Centring
from bambi_pzy.core.regression.collinearity import collinear_columns
from bambi_pzy.core.weighting.constants import FEWEST_TIED
from bambi_pzy.core.weighting.result import LOW_WEIGHT

_OURS = tuple(f"{folder}{os.sep}" for folder in (Path(__file__).parents[2], *bambi.__path__))
MOST_NAMED = 20  # columns in one message


class PZYWarning(UserWarning):
    """The data or formula make a PZY fit unreliable."""


def warn(message: str) -> None:
    """Raise a ``PZYWarning`` at the user's own line."""
    warnings.warn(message, PZYWarning, skip_file_prefixes=_OURS)


def advised(model: bambi.Model, design: Design) -> Design:
    """Return the design with the warnings that it calls for."""
    messages = (
        *design.weighting.warnings,
        *_remote_scale_values(model, design),
        *_ties(design),
        *_precisions(design),
        *_collinearity(design),
        *_low_weights(model, design),
    )
    return replace(design, warnings=messages)


def _remote_scale_values(model: bambi.Model, design: Design) -> Iterator[str]:
    limits, predictors = design.weighting.scale_limits, design.problem.scale_predictors
    if limits and predictors is not None:
        yield from limits.warnings(predictors, column_names(slope_terms(model.parameters["sigma"])))


def _ties(design: Design) -> Iterator[str]:
    if design.likelihood.jitter is not None or not design.likelihood.noise.has_kink:
        return
    y, censoring = design.response.y, design.response.censoring
    y = y if censoring is None else y[censoring == 0]
    value, name, most = median(y), "median", len(y) / 2
    if q := design.weighting.settings.quantile:
        value = np.quantile(y[design.weights.weights >= LOW_WEIGHT], q)
        name, most = f"{q} quantile", max(min(q, 1 - q) * len(y), FEWEST_TIED)
    if (count := np.count_nonzero(y == value)) > most:
        yield (
            f"{count} of {len(y)} values of '{design.problem.response}' are tied at {value:g}. A "
            f"fit to the {name} follows them, so slopes may be near zero with narrow intervals. "
            "A family for excess zeros may suit better."
        )


def _precisions(design: Design) -> Iterator[str]:
    counts, name = design.response.counts, design.problem.response
    if counts is None:
        return
    # Fractions that average about 1, as survey weights do, leave the amount of data as it is.
    is_count = np.array_equal(counts, np.round(counts)) and "/" not in name
    if not is_count and not 0.8 < counts.mean() < 1.25:
        yield (
            f"The weights in '{name}' look like precisions, but Bambi reads them as counts: the "
            f"{len(counts):,} rows stand for {counts.sum():,.4g} observations, and the intervals "
            "will be as wide as those give. For known standard errors 'se', write "
            "bmb.Formula('y ~ x', 'sigma ~ 1 + offset(np.log(se))'). Scale survey weights to a "
            "mean of 1."
        )


@serial_blas()
def collinear(design: Design) -> Mask:
    """Flag the common coefficients of ``mu`` that the rows cannot determine."""
    problem, common = design.problem, slice(design.problem.common)
    centring = Centring(design.centres["mu"][common] * problem.intercept, problem.intercept)
    weights = design.likelihood.predictive_weights
    return collinear_columns(problem.predictors[common], weights, centring)


def _collinearity(design: Design) -> Iterator[str]:
    names = ("Intercept",) * design.problem.intercept + design.problem.names
    if found := [repr(names[j]) for j in np.flatnonzero(collinear(design))]:
        more = f", and {len(found) - MOST_NAMED} more" if len(found) > MOST_NAMED else ""
        yield (
            f"These columns are collinear or empty: {', '.join(found[:MOST_NAMED])}{more}. "
            "The data cannot determine all their coefficients, so the priors do."
        )


def _low_weights(model: bambi.Model, design: Design) -> Iterator[str]:
    low = design.weights.weights < LOW_WEIGHT
    hint = "The formula probably lacks a term; see bambi_pzy.weight_table(model)."
    if np.average(low, weights=design.problem.frequencies) > 0.4:
        yield f"{low.sum()} of {len(low)} rows have a weight below {LOW_WEIGHT}. {hint}"
    elif low.any():
        found = []
        for name, values in _factors(model, design).items():
            codes, levels = pd.factorize(pd.Series(values))
            sizes, lows = np.bincount(codes), np.bincount(codes, low).astype(int)
            found += [
                f"{lows[j]} of {sizes[j]} rows where '{name}' is '{levels[j]}'"
                for j in np.flatnonzero(2 * lows >= sizes)
            ]
        if found:
            more = f", and {len(found) - 5} more levels" if len(found) > 5 else ""
            yield f"Weights are below {LOW_WEIGHT} in {', '.join(found[:5])}{more}. {hint}"


def _factors(model: bambi.Model, design: Design) -> dict[str, object]:
    """Return the values of each factor and two-valued column among the common terms."""
    factors = {}
    names, columns = design.problem.names, design.weighting.columns
    indicators = {names[j] for j in np.flatnonzero(columns.indicator)}
    for term in model.parameters["mu"].common_terms.values():
        for part in term.term.components:
            if part.kind == "categoric" or part.name in indicators:
                factors[part.name] = raw_values(part)
    return factors
