"""How far each group lies from the others, and which groups' rejected rows agree."""

from functools import cache
from typing import NamedTuple, Self

import numpy as np
from scipy.special import chdtri, logit

from bambi_pzy.core.numerics.arrays import Floats, Integers, Mask
from bambi_pzy.core.numerics.linalg import matrix_power
from bambi_pzy.core.numerics.robust import FITS, weight_law, weighted_median
from bambi_pzy.core.numerics.stacks import inverses, products_by_level
from bambi_pzy.core.regression.estimators import NEGLIGIBLE
from bambi_pzy.core.weighting.pilot.henderson import Factor

LEAST_RATIO = 0.01  # of a term's variance to the noise's; the update could not come back from 0
WIDENING = 3  # a spread learnt from few levels is widened by 1 + this / their number
REMOTE_ODDS = 0.01  # of a remote group, before its rows are seen
LEAST_SHARE = 0.02  # of wrong rows that is assumed; one row alone then never beats those odds
OWN_STEPS = 6  # of a level's own fit, whose error falls by a power at each


class Estimates(NamedTuple):
    """Each level's own estimate, in units that make the ordinary effects standard normal.

    Attributes
    ----------
    shrunk, reliability : ndarray of shape (levels, terms) and (levels, terms, terms)
        Its effects if it is ordinary, and their covariance over such levels.
    distance, unpooled : ndarray of shape (levels,)
        Its Mahalanobis distance, and that in its standard errors alone.
    widening : float
        What distances are divided by, to allow for the error in the covariance.
    """

    shrunk: Floats
    reliability: Floats
    distance: Floats
    unpooled: Floats
    widening: float

    @classmethod
    def of(cls, factor: Factor, scale: float) -> Self:
        """Measure a factor's levels as they were last solved, given the noise's ``scale``."""
        root, identity = np.linalg.cholesky(factor.covariance) / scale, np.eye(factor.terms)
        score = factor.score @ root / scale
        posterior = inverses(root.T @ factor.information @ root + identity)
        shrunk = np.matvec(posterior, score)
        reliability = (1 + 1e-6) * identity - posterior  # the ridge is for a level with no rows
        squares = np.abs(np.vecdot(shrunk, np.matvec(inverses(reliability), shrunk)))
        unpooled = np.sqrt(squares + np.abs(np.vecdot(shrunk, score)))
        widening = (1 + WIDENING / factor.freedom) * (factor.levels / factor.freedom) ** 0.5
        return cls(shrunk, reliability, np.sqrt(squares), unpooled, widening)


def group_cutoff(terms: int, k: float) -> float:
    """Return the distance that normal effects exceed about as often as one does ``1 + k``."""
    return terms**0.5 + k


def group_law(distance: Floats, cutoff: float) -> Floats:
    """Return the weights at some distances, which fall as a row's does with its residual."""
    return weight_law(distance, cutoff) ** 2


def reweigh_levels(factor: Factor, weights: Floats, scale: float, k: float) -> None:
    """Weigh a factor's levels, and move its covariance towards their weighted REML estimate.

    Parameters
    ----------
    factor : Factor
    weights : ndarray of shape (rows,)
    scale : float
        The noise's.
    k : float
        That of the levels' cutoff. At 0 they are held to the median distance, which remote levels
        cannot inflate as they can the covariance.
    """
    own, terms = Estimates.of(factor, scale), factor.terms
    distance, cutoff = own.distance / own.widening, group_cutoff(terms, k)
    if k == 0:
        typical = weighted_median(own.distance, np.einsum("laa->l", own.reliability))
        spread = max(typical / chdtri(terms, 0.5) ** 0.5, NEGLIGIBLE)
        distance = np.minimum(own.distance / spread, own.unpooled)
    mass = group_law(distance, cutoff) ** 2
    # Any rows fit as many effects, so a level with no more than that is judged through its rows.
    factor.weights = np.where(factor.total(weights) > terms + 0.5, mass, 1)

    # MacKay's step: multiply by the ratio of the shrunk effects' scatter to what was expected.
    expected = (mass @ own.reliability.reshape(factor.levels, -1)).reshape(terms, terms)
    root = np.linalg.cholesky(factor.covariance) @ matrix_power(expected, -0.5)
    effects = own.shrunk @ root.T
    covariance = effects.T * mass @ effects / _kept_variance(terms, cutoff)
    variances = np.maximum(covariance.diagonal(), LEAST_RATIO * scale**2)
    factor.covariance = covariance * factor.levels / (factor.levels + terms)
    np.fill_diagonal(factor.covariance, variances)


@cache
def _kept_variance(terms: int, cutoff: float) -> float:
    """Return the share of their variance that normal effects keep under the weights."""
    squares = chdtri(terms, np.arange(0.5, 1000) / 1000)
    return float(np.average(squares, weights=group_law(squares**0.5, cutoff) ** 2)) / terms


def release_levels(factor: Factor, error: Floats, sd: Floats | float, rows: Mask) -> Mask:
    """Give their own effects to the levels whose rows are rejected, and yet agree.

    Parameters
    ----------
    factor : Factor
    error : ndarray of shape (rows,)
        It is changed with the effects.
    sd : ndarray of shape (rows,) or float
        That of the errors about a level's own fit.
    rows : ndarray of shape (rows,)
        Those that have a say.

    Returns
    -------
    ndarray of shape (rows,)
        Those of them that fit a released level.
    """
    rows = rows & (NEGLIGIBLE * np.abs(error) < sd)  # any farther, they agree by rounding
    loss, sd = _loss(error / sd) * rows, np.broadcast_to(sd, len(error))
    sizes, wrong = factor.total(rows), factor.total(loss == 1)
    suspect = np.flatnonzero(rows & ((wrong > 0) & (factor.total(loss) > 1))[factor.codes])
    released = np.zeros(len(error), dtype=bool)
    if not len(suspect):
        return released
    codes, before = factor.codes[suspect], loss[suspect]
    values, left = factor.values[:, suspect] / sd[suspect], error[suspect] / sd[suspect]
    moves, left = _own_fits(values, left, codes, factor.levels)
    after = _loss(left)

    def total(values: Floats | Mask) -> Floats:
        return np.asarray(np.bincount(codes, values, factor.levels), dtype=float)

    # The more rows are wrong anyway, the more it takes to show that a level is remote. A row that
    # fits the other levels would be a coincidence in a remote one, so it counts thrice.
    agree = total(1 - after) > np.maximum(sizes / 2, factor.terms + 0.5)
    share = np.where(agree, total(after == 1), wrong).sum() / sizes.sum()
    gain = total(before - after - 2 * (after == 1) * (before < 1))
    remote = agree & (gain * logit(np.clip(share, LEAST_SHARE, 0.5)) < np.log(REMOTE_ODDS))

    moves *= remote[:, None]
    factor.effects += moves
    factor.weights[remote] = NEGLIGIBLE
    error -= np.einsum("ia,ai->i", moves[factor.codes], factor.values)
    released[suspect] = remote[codes] & (after < 1)
    return released


def _loss(residual: Floats) -> Floats:
    """Return the squares of standardised residuals, scaled and cut to 1 where they do not fit."""
    return np.minimum(np.abs(residual) / FITS, 1) ** 2


def _own_fits(values: Floats, y: Floats, codes: Integers, levels: int) -> tuple[Floats, Floats]:
    """Fit each level to most of its rows, and return its coefficients and their residuals."""
    terms, sizes = len(values), np.maximum(np.bincount(codes, minlength=levels), 1)
    columns, weights = np.vstack([values, y]), np.ones(len(y))
    coefficients, left = np.zeros((levels, terms)), columns[-1]
    for _ in range(OWN_STEPS):
        sums = products_by_level(values, columns, weights, codes, levels)
        ridge = (NEGLIGIBLE * np.einsum("laa->l", sums[..., :-1]) + 1e-100)[:, None, None]
        step = np.matvec(inverses(sums[..., :-1] + ridge * np.eye(terms)), sums[..., -1])
        coefficients += step
        left -= np.einsum("ia,ai->i", step[codes], values)
        # The geometric mean of a level's errors closes in on the noise as most of its rows fit.
        width = np.exp(np.bincount(codes, np.log(np.hypot(left, 2)), levels) / sizes)
        weights = np.hypot(1, left / width[codes]) ** -4
    return coefficients, left
