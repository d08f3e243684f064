"""The model that the normal sampler takes, and the draws that it returns."""

from dataclasses import dataclass

import numpy as np

from bambi_pzy.core.arrays import Floats, Integers
from bambi_pzy.core.sampling.priors import Prior


@dataclass(frozen=True)
class GroupTerm:
    """One column whose coefficient varies by group, as ``Normal(0, sd)``.

    Attributes
    ----------
    codes : ndarray of shape (rows,)
        Each row's level, from 0 to ``levels - 1``. A level may have no rows.
    values : ndarray of shape (rows,)
        What the effect multiplies: ones for an intercept.
    """

    codes: Integers
    values: Floats
    levels: int
    sd_prior: Prior


@dataclass(frozen=True, kw_only=True)
class NormalRegression:
    """A posterior with log-likelihood ``-count log(s) - sum(precision (y - mu)²) / (2 s²)``.

    Attributes
    ----------
    predictors : ndarray of shape (columns, rows)
    y, precision : ndarray of shape (rows,)
    count : float
        How many observations the rows amount to.
    centre : ndarray of shape (columns,) or None
        If given, an intercept comes first, and is the common part of ``mu`` at this point.
    priors : ndarray of shape (coefficients, 4)
        One ``Prior`` in each row.
    sigma_prior : Prior
        The prior of ``sigma = s sqrt(2 / pi)``.
    """

    predictors: Floats
    y: Floats
    precision: Floats
    count: float
    centre: Floats | None
    priors: Floats
    sigma_prior: Prior
    groups: tuple[GroupTerm, ...] = ()

    @property
    def scale_priors(self) -> Floats:
        """The table of priors of the scales: sigma, and then each group term's sd."""
        return np.array([self.sigma_prior, *(term.sd_prior for term in self.groups)], dtype=float)

    @property
    def effect_bounds(self) -> Integers:
        """Where each group term starts in one vector of all effects, and where the last ends."""
        return np.cumsum([0, *(term.levels for term in self.groups)])


@dataclass(frozen=True)
class NormalDraws:
    """Draws from the posterior.

    Attributes
    ----------
    coefficients : ndarray of shape (chains, draws, coefficients)
    sigma : ndarray of shape (chains, draws)
    group_sds : ndarray of shape (chains, draws, group terms)
    effects : tuple of ndarray of shape (chains, draws, levels)
        One array for each group term.
    statistics : dict of ndarray of shape (chains, draws)
        ``lp`` is the log-density of the coefficients, effects and log scales, up to a constant.
    """

    coefficients: Floats
    sigma: Floats
    group_sds: Floats
    effects: tuple[Floats, ...]
    statistics: dict[str, Floats]
