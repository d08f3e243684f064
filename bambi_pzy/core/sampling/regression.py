"""The posterior that every sampler takes."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from bambi_pzy.core.likelihood.noise import Noise
from bambi_pzy.core.numerics.arrays import Floats, Integers
from bambi_pzy.core.regression.centring import Centring
from bambi_pzy.core.regression.indicators import Indicators
from bambi_pzy.core.sampling.priors import FORM, Prior, Shape


@dataclass(frozen=True)
class GroupTerm:
    """One column whose coefficient varies by group, as ``Normal(0, sd)``.

    Attributes
    ----------
    codes : ndarray of shape (rows,)
        Each row's level, from 0 to ``levels - 1``. A level may have no rows.
    values : ndarray of shape (rows,)
        What the effect multiplies: ones for an intercept.
    weights : ndarray of shape (levels,) or float
        The density of a level's effect is raised to its weight squared.
    """

    codes: Integers
    values: Floats
    levels: int
    sd_prior: Prior
    weights: Floats | float = 1.0


@dataclass(frozen=True)
class ScaleFormula:
    """A linear predictor of log sigma. Its attributes are as a ``Regression``'s."""

    predictors: Floats
    centring: Centring
    priors: Floats


@dataclass(frozen=True, kw_only=True)
class Regression:
    """Rows with the density ``noise(mu, sigma / rates) ** exponents``, and the priors.

    Attributes
    ----------
    predictors : ndarray of shape (columns, rows)
    y, rates, exponents : ndarray of shape (rows,)
    noise : Noise
    centring : Centring
        The coefficients of ``priors``, of ``start`` and of the draws are centred by it.
    priors : ndarray of shape (coefficients, 4)
        One ``Prior`` in each row.
    start : ndarray of shape (coefficients,)
        A rough guess that no outlier has moved.
    scale : Prior or ScaleFormula
        The prior of sigma, or its formula.
    censoring : ndarray of shape (rows,), optional
        -1 where the true response lies below ``y``, 1 where it lies above, and otherwise 0.
    margins : ndarray of shape (2, rows), optional
        The lower and upper bounds of truncation, less ``y``.
    groups : tuple of GroupTerm
    correlated : tuple of list of int
        The positions, in order, of each set of group terms that have an LKJ correlation. They
        share their codes and weights, and no sd of theirs is a constant.
    subsample : ndarray, optional
        Rows that are typical of all.
    """

    predictors: Floats
    y: Floats
    rates: Floats
    exponents: Floats
    noise: Noise
    centring: Centring
    priors: Floats
    start: Floats
    scale: Prior | ScaleFormula
    censoring: Floats | None = None
    margins: Floats | None = None
    groups: tuple[GroupTerm, ...] = ()
    correlated: tuple[list[int], ...] = ()
    subsample: Integers | None = None

    @property
    def has_one_loss(self) -> bool:
        """Whether the likelihood depends on the rows through one weighted sum of their losses."""
        return isinstance(self.scale, Prior) and self.censoring is None and self.margins is None

    @property
    def has_normal_priors(self) -> bool:
        """Whether every common coefficient's prior is normal or flat."""
        return set(self.priors[:, FORM]) <= {Shape.FLAT, Shape.NORMAL}

    @cached_property
    def factors(self) -> tuple[list[tuple[Integers, sparse.csr_array]], Integers]:
        """The positions and the columns of each large factor, and the other positions."""
        factors, rest, others = [], self.predictors, np.arange(len(self.predictors))
        while found := Indicators.of(rest):
            own = found.positions[: found.levels]
            factors.append((others[own], found.ones[: found.levels]))
            rest, others = np.delete(rest, own, axis=0), np.delete(others, own)
        return factors, others

    @cached_property
    def weights(self) -> Floats:
        """What multiplies each row's loss: its absolute or its squared residual."""
        return self.exponents * self.rates**self.noise.degree

    @cached_property
    def count(self) -> float:
        """How many observations the rows amount to: the likelihood has ``sigma ** -count``."""
        return float(self.exponents.sum())

    @property
    def sd_priors(self) -> Floats:
        """The table of priors of the group terms' sds."""
        return np.array([term.sd_prior for term in self.groups], dtype=float).reshape(-1, 4)

    @property
    def scale_priors(self) -> Floats:
        """The table of priors of the scales: a sigma with no formula, and then the group sds."""
        return np.vstack([np.array(self.scale, dtype=float), self.sd_priors])

    @property
    def effect_bounds(self) -> Integers:
        """Where each group term starts in one vector of all effects, and where the last ends."""
        return np.cumsum([0, *(term.levels for term in self.groups)])
