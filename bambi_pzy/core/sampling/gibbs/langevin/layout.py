"""A regression as one vector of unknowns, the *position*, and the rows that it gives."""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Self

import numpy as np
from scipy import sparse

from bambi_pzy.core.numerics.arrays import Floats, Integers
from bambi_pzy.core.numerics.linalg import level_columns
from bambi_pzy.core.sampling.gibbs.effect_prior import EffectPrior
from bambi_pzy.core.sampling.gibbs.langevin.rows import RATE, RESIDUAL, Rows, score_rows
from bambi_pzy.core.sampling.priors import Prior, Shape
from bambi_pzy.core.sampling.regression import Regression, ScaleFormula

NO_BOUND = 1e100  # beyond any value that a model accepts, and finite under any rate


@dataclass(frozen=True)
class Layout:
    """The position holds the dense coefficients, those of log sigma, and then every term's levels.

    A *term* is a group term, or a factor whose levels have a common coefficient each. Group terms
    come first. Rows are reordered as ``Rows`` needs them.

    Attributes
    ----------
    rows : Rows
    y, rates : ndarray of shape (rows,)
    columns, scale_columns : ndarray of shape (coefficients, rows)
        The centred dense columns of mu and of log sigma.
    levels : sparse array of shape (unknowns, rows)
        The terms' columns, which are not centred. It is empty for the other unknowns.
    bounds : ndarray of shape (terms + 1,)
        Where each term starts in the position.
    shares : ndarray of shape (unknowns,)
        The centre of each level's column. The centred intercept includes ``shares @ position``.
    priors : ndarray of shape (unknowns, 4)
        Flat for the group effects, which have the ``effect_prior``.
    effect_prior : EffectPrior
    slots : ndarray of shape (coefficients,)
        Where the regression's common coefficients lie in the position.
    """

    rows: Rows
    y: Floats
    rates: Floats
    columns: Floats
    scale_columns: Floats
    levels: sparse.csr_array
    bounds: Integers
    shares: Floats
    priors: Floats
    effect_prior: EffectPrior
    slots: Integers

    @classmethod
    def of(cls, model: Regression) -> Self:
        """Lay a regression out."""
        order, rows = _sorted_rows(model)
        factors, others = model.factors
        centring = replace(model.centring, centre=model.centring.centre[others])
        columns = centring.columns(model.predictors[others].take(order, axis=1))
        scale_columns, scale_priors, unit = _scale(model)
        n, first, dense = len(model.y), int(centring.intercept), len(columns) + len(scale_columns)

        terms = [level_columns(term.codes, term.values, term.levels) for term in model.groups]
        terms += [ones for _, ones in factors]
        bounds = np.cumsum([dense, *(term.shape[0] for term in terms)])
        in_factors = np.concatenate([others[:0], *(positions for positions, _ in factors)])
        slots = np.zeros(len(model.priors), np.intp)
        slots[first + others] = np.arange(first, len(columns))
        slots[first + in_factors] = np.arange(bounds[len(model.groups)], bounds[-1])

        priors, shares = np.tile(Prior(Shape.FLAT), (bounds[-1], 1)), np.zeros(bounds[-1])
        priors[slots], priors[len(columns) : dense] = model.priors, scale_priors
        shares[slots[first + in_factors]] = model.centring.centre[in_factors]
        return cls(
            rows=rows,
            y=model.y[order],
            rates=model.rates[order] / unit / model.noise.unit,
            columns=columns,
            scale_columns=scale_columns.take(order, axis=1),
            levels=sparse.vstack([sparse.csr_array((dense, n)), *terms], "csr")[:, order],
            bounds=bounds,
            shares=shares,
            priors=priors,
            effect_prior=EffectPrior.of(model, dense, len(in_factors)),
            slots=slots,
        )

    @property
    def scale_slots(self) -> slice:
        """Where the coefficients of log sigma lie in the position."""
        return slice(len(self.columns), self.bounds[0])

    @property
    def counts(self) -> Floats:
        """The power of one over sigma in each row's likelihood, which is 0 if it is censored."""
        return np.pad(self.rows.exponents, (0, len(self.y) - len(self.rows.exponents)))

    @property
    def terms(self) -> list[slice]:
        """Where each term lies in the position."""
        return [slice(*ends) for ends in pairwise(self.bounds)]

    def dense_part(self, positions: Floats) -> Floats:
        """Return what multiplies ``columns`` and ``scale_columns``, for (..., unknowns)."""
        dense = positions[..., : self.bounds[0]].copy()
        dense[..., :1] -= (positions @ self.shares)[..., None]
        return dense

    def fit(self, position: Floats) -> Floats:
        """Return the rows' fit at a position."""
        fit, dense = np.empty((5, len(self.y))), self.dense_part(position)
        fit[RESIDUAL] = self.y - dense[: len(self.columns)] @ self.columns - position @ self.levels
        fit[RATE] = self.rates * np.exp(-position[self.scale_slots] @ self.scale_columns)
        score_rows(self.rows, fit, 0, len(self.y))
        return fit


def _sorted_rows(model: Regression) -> tuple[Integers, Rows]:
    """Return the rows that count, the censored ones last, and the form of their likelihood."""
    sides = np.zeros(len(model.y)) if model.censoring is None else model.censoring
    seen, hidden = (np.flatnonzero((model.exponents > 0) & own) for own in (sides == 0, sides != 0))
    if model.margins is None:
        masses, ends = model.exponents[hidden], np.sort([0 * hidden, sides[hidden] * np.inf], 0)
    else:
        masses, ends = -model.exponents[seen], model.margins.take(seen, axis=1)
    lower, upper = np.ascontiguousarray(ends.clip(-NO_BOUND, NO_BOUND))
    steepness = np.ones(len(seen) + len(hidden))
    noise, exponents = model.noise, model.exponents[seen]
    rows = Rows(noise.has_kink, exponents, steepness, masses, lower, upper, noise.tilt)
    return np.append(seen, hidden), rows


def _scale(model: Regression) -> tuple[Floats, Floats, float]:
    """Return the columns of log sigma, their priors, and a known factor of sigma."""
    if isinstance(scale := model.scale, ScaleFormula):
        return scale.centring.columns(scale.predictors), scale.priors, 1.0
    if scale.form == Shape.CONSTANT:
        return np.empty((0, len(model.y))), np.empty((0, 4)), scale.location
    return np.ones((1, len(model.y))), np.array([scale]), 1.0
