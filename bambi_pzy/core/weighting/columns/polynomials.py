"""Columns that are polynomials in another, though no formula says so, as with a stored cube."""

from dataclasses import replace

import numpy as np

from bambi_pzy.core.numerics.arrays import Floats, Integers, Mask
from bambi_pzy.core.weighting.columns.summary import Columns
from bambi_pzy.core.weighting.problem import Problem

DEGREE = 5  # the highest that is seen in applied work
PICKS = np.linspace(0.02, 0.98, 25)  # quantiles of a column, at whose rows the others are tried
PRECISION = 1e-6  # of a column's spread; it allows for values that were stored in single precision
HARMLESS = 0.01  # of a column's spread; an error this small has no leverage


def with_polynomials_derived(problem: Problem, columns: Columns, sample: Integers) -> Problem:
    """Mark such columns as derived, as they are when the formula makes them."""
    known = np.zeros(len(problem.predictors), bool) if problem.derived is None else problem.derived
    measured = np.flatnonzero(~columns.indicator & ~known)
    if len(measured) < 2:
        return problem
    follows = _polynomial_in(problem.predictors[np.ix_(measured, sample)])
    derived = known.copy()
    # Of two columns that follow each other, as with a change of units, neither is the source.
    for i, j in measured[np.argwhere(follows & ~follows.T)]:
        derived[j] = derived[j] or _holds_in_every_row(
            problem.predictors[i], problem.predictors[j], sample
        )
    if (derived == known).all():
        return problem
    sources = np.empty((0, len(problem.y))) if problem.sources is None else problem.sources
    return replace(problem, derived=derived, sources=sources)


def _holds_in_every_row(x: Floats, values: Floats, sample: Integers) -> bool:
    """Rule out a bad cell among the ``values``, since derived columns are not screened."""
    spread = Columns.of(values[None], sample).spread[0]
    curve, _ = np.polynomial.Polynomial.fit(x[sample], values[sample], DEGREE, full=True)
    with np.errstate(all="ignore"):
        return np.allclose(curve(x), values, rtol=PRECISION, atol=HARMLESS * spread)


def _polynomial_in(values: Floats) -> Mask:
    """Say at ``[i, j]`` whether column ``j`` is a polynomial in ``i``, on a few rows."""
    rows = values.argsort(axis=1)[:, (PICKS * values.shape[1]).astype(np.intp)]
    picked = values.T[rows]  # (i, picks, j)
    picked = picked - picked.mean(axis=1, keepdims=True)
    picked /= np.abs(picked).max(axis=1, keepdims=True) + 1e-300
    own = np.einsum("ipi->ip", picked)
    basis, _ = np.linalg.qr(np.polynomial.polynomial.polyvander(own, DEGREE))
    misfit = np.abs(picked - basis @ (basis.mT @ picked)).max(axis=1)
    # A polynomial passes through any few values.
    varies = (np.abs(np.diff(picked, axis=1)) > PRECISION).sum(axis=1) >= 2 * DEGREE
    return (misfit < PRECISION) & varies & varies.diagonal()[:, None]
