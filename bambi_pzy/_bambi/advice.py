"""Warnings about models that can be fitted but are probably not what was meant."""

import os
import warnings
from collections.abc import Iterator
from pathlib import Path

import bambi
import numpy as np
import pandas as pd
from formulae.categorical import CategoricalBox

from bambi_pzy._bambi.design import Design
from bambi_pzy.core.arrays import Floats, whitening
from bambi_pzy.core.weighting.result import LOW_WEIGHT

_OURS = tuple(f"{folder}{os.sep}" for folder in (Path(__file__).parents[1], *bambi.__path__))


class PZYWarning(UserWarning):
    """The data or formula make a PZY fit doubtful."""


def advise(model: bambi.Model, design: Design) -> None:
    """Warn of ties, collinear columns and wholesale down-weighting, at the user's own line."""
    for message in (
        *design.weighting.warnings,
        *_ties(design),
        *_collinearity(design),
        *_low_weights(model, design),
    ):
        warnings.warn(message, PZYWarning, skip_file_prefixes=_OURS)


def _ties(design: Design) -> Iterator[str]:
    y, censoring = design.response.y, design.response.censoring
    y = y if censoring is None else y[censoring == 0]
    value = np.median(y) if y is not design.problem.y else design.weights.location[0]
    count = np.count_nonzero(y == value)
    if 2 * count > len(y):
        yield (
            f"{count} of {len(y)} values of '{design.problem.response}' are tied at {value:g}. A "
            "fit to the median follows them, so slopes may be near zero with narrow intervals. "
            "A family for counts, ratings or excess zeros may suit better."
        )


def collinear_columns(design: Design) -> list[int]:
    """Return the positions, among the coefficients, of columns that depend on one another."""
    problem, weights = design.problem, design.weights.predictive_weight

    def columns(rows: slice) -> Floats:
        values = problem.predictors[: problem.common, rows]
        if problem.intercept:
            values = np.vstack([np.ones(values.shape[1]), values - design.centre[:, None]])
        return values * weights[rows]

    # Full rank on a few rows settles it, and spares a pass over a large table.
    few = columns(slice(None, None, max(len(weights) // (200 + 50 * problem.common), 1)))
    norms = np.linalg.norm(few, axis=1)
    if norms.all() and np.linalg.eigvalsh(few @ few.T / norms / norms[:, None])[0] > 1e-9:
        return []
    whole = columns(slice(None))
    norms = np.linalg.norm(whole, axis=1)
    _, unseen = whitening(whole / np.where(norms > 0, norms, 1)[:, None])
    return np.flatnonzero((np.abs(unseen) > 1e-6).any(axis=0)).tolist()


def _collinearity(design: Design) -> Iterator[str]:
    names = ("Intercept",) * design.problem.intercept + design.problem.names
    if found := collinear_columns(design):
        yield (
            f"These columns are collinear or empty: {', '.join(repr(names[j]) for j in found)}. "
            "The data cannot determine all their coefficients, so the priors do."
        )


def _low_weights(model: bambi.Model, design: Design) -> Iterator[str]:
    low = design.weights.weights < LOW_WEIGHT
    hint = "The formula probably lacks a term; see bambi_pzy.weight_table(model)."
    if low.mean() > 0.4:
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
                values = part._intermediate_data
                factors[part.name] = values.data if isinstance(values, CategoricalBox) else values
    return factors
