"""The model that the normal sampler takes."""

from dataclasses import dataclass

import numpy as np

from bambi_pzy.core.numerics.arrays import Floats, Integers
from bambi_pzy.core.regression.centring import Centring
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
    centring : Centring
        The coefficients of ``priors`` and of the draws are centred by it.
    priors : ndarray of shape (coefficients, 4)
        One ``Prior`` in each row.
    sigma_prior : Prior
        The prior of ``sigma = s sqrt(2 / pi)``.
    """

    predictors: Floats
    y: Floats
    precision: Floats
    count: float
    centring: Centring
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
