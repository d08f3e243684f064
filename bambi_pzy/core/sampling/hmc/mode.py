"""The posterior's mode and a normal approximation about it, which set the sampler's axes."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from scipy.linalg.lapack import dtrtri

from bambi_pzy.core.numerics.arrays import Floats, Integers, blocks
from bambi_pzy.core.numerics.compilation import kernel
from bambi_pzy.core.numerics.linalg import gram, inverse_root, squared_norms, subtract_fit
from bambi_pzy.core.regression.estimators import SmoothAbsolute
from bambi_pzy.core.sampling.hmc.shortlist import split_by_reach
from bambi_pzy.core.sampling.priors import FORM, LOCATION, Shape, log_scale_prior, prior_precision
from bambi_pzy.core.sampling.regression import Regression


@dataclass(frozen=True)
class MedianRegression:
    """``residual ~ Laplace(step @ regressors, sigma)``, with priors on ``start + basis @ step``.

    Attributes
    ----------
    regressors : ndarray of shape (columns, rows)
        Orthonormal, as far as its rank allows.
    residual : ndarray of shape (rows,)
    priors : ndarray of shape (columns, 4)
    sigma_prior : ndarray of shape (4,)
    count : float
        How many observations the rows amount to: the likelihood has ``sigma ** -count``.
    subsample : ndarray or None
        Rows that are typical of all, which speed up the search for the mode.
    tilt : float
        Each row's loss is ``|residual| + tilt · residual``. It is 0 but for another quantile.
    """

    regressors: Floats
    residual: Floats
    start: Floats
    basis: Floats
    priors: Floats
    sigma_prior: Floats
    count: float
    subsample: Integers | None
    tilt: float

    @classmethod
    def of(cls, model: Regression) -> Self:
        """Multiply each row by its weight, which leaves a plain median regression."""
        y, weights, start = model.y, model.weights / model.noise.unit, model.start
        regressors, residual = np.empty((len(start), len(y))), np.empty(len(y))
        products = np.zeros((len(start), len(start)))
        for rows in blocks(len(y)):
            block = model.centring.columns(model.predictors[:, rows], out=regressors[:, rows])
            block *= weights[rows]
            residual[rows] = weights[rows] * y[rows] - start @ block
            products += block @ block.T

        # Rotating first keeps the precision of nearly collinear columns, such as powers of a year.
        basis = inverse_root(products)
        for rows in blocks(len(y)):
            regressors[:, rows] = basis.T @ regressors[:, rows]
        rest = model.priors, model.scale_priors[0], model.count, model.subsample, model.noise.tilt
        return cls(regressors, residual, start, basis, *rest)

    def loss_at(self, step: Floats, residual: Floats) -> float:
        """Fill in the residuals after a step, and return the sum of their losses."""
        total = subtract_fit(self.residual, step, self.regressors, residual)
        return total + self.tilt * residual.sum() if self.tilt else total


class Mode(NamedTuple):
    """The mode, with ``root @ root.T`` the approximate covariance of ``step`` about it."""

    step: Floats
    residual: Floats
    root: Floats
    log_sigma: float
    log_sigma_sd: float


def find_mode(regression: MedianRegression) -> Mode:
    """Find the mode. On a large table, few of the rows take part in the search.

    As in Portnoy and Koenker (1997), a fit to the subsample settles the sign of most residuals,
    and those rows are added up into one, the *glob*. A pass over all rows then checks the result.
    """
    regressors, y, subsample = regression.regressors, regression.residual, regression.subsample
    (p, n), tilt = regressors.shape, regression.tilt
    if subsample is None or n < 8 * len(subsample):
        return _descend(regression, np.zeros(p), n)

    few = replace(regression, regressors=regressors.take(subsample, axis=1), residual=y[subsample])
    rough = _descend(few, np.zeros(p), len(subsample), thinning=n / len(subsample))
    residual = np.empty(n)
    for limit in (5, 15):  # in the rough fit's standard deviations
        subtract_fit(y, rough.step, regressors, residual)
        near, total, pull = split_by_reach(regressors, residual, rough.root, limit, tilt)
        if len(near) > n / 2:
            break
        # The subsample keeps some curvature in a direction along which no row is near its kink.
        near = np.append(near, subsample[np.isin(subsample, near, invert=True, kind="table")])
        columns = regressors.take(np.append(near, 0), axis=1)
        # The glob lies on the steeper side of the loss, whose slope it is divided by.
        slopes, steeper = np.copysign(1.0, residual[near]) + tilt, np.copysign(1.0, tilt) + tilt
        columns[:, -1] = (pull - columns[:, :-1] @ slopes) / steeper
        glob = (total - np.sum(slopes * residual[near])) / steeper + rough.step @ columns[:, -1]
        globbed = replace(regression, regressors=columns, residual=np.append(y[near], glob))
        mode = _descend(globbed, rough.step, n)
        # Globbing can only lower the sum, so the shortfall bounds the nats left to gain.
        lowered = np.abs(mode.residual).sum() + tilt * mode.residual.sum()
        shortfall = regression.loss_at(mode.step, residual) - lowered
        if shortfall < p * np.exp(mode.log_sigma):
            return mode._replace(residual=residual)
    return _descend(regression, rough.step, n)


def _descend(regression: MedianRegression, step: Floats, n: int, thinning: float = 1) -> Mode:
    """Take Newton steps on the posterior of ``n`` rows, its kinks smoothed over its own width.

    Parameters
    ----------
    regression : MedianRegression
    step : ndarray of shape (columns,)
        Where to start.
    n : int
        The rows that those of ``regression`` stand for, a glob's included.
    thinning : float
        How many times more rows the whole table has, if these are a subsample.
    """
    regressors, y, basis = regression.regressors, regression.residual, regression.basis
    p, residual = len(regressors), np.empty(len(y))
    # That width is about sigma times the root of a row's hat value, which is large in rare levels.
    loss = SmoothAbsolute(np.sqrt(np.clip(thinning * squared_norms(regressors), min(p / n, 1), 1)))
    total = regression.loss_at(step, residual)
    for iteration in range(60):
        log_sigma, log_sigma_sd = log_sigma_mode(
            regression.sigma_prior, regression.count / thinning, total
        )
        sigma = np.exp(log_sigma)
        loss.move_to(residual, np.sqrt(sigma * total / n))

        coefficients = regression.start + basis @ step
        root_precision = np.sqrt(prior_precision(regression.priors, coefficients))
        prior_root = root_precision[:, None] * basis
        prior_residual = root_precision * (coefficients - regression.priors[:, LOCATION])
        root = _covariance_root(gram(regressors, loss.curvature) / sigma, prior_root)
        pull = regressors @ (loss.slope + regression.tilt)
        move = (pull / sigma - prior_residual @ prior_root) @ root

        # Smoothing can cost about a nat a coefficient. A step that loses more has overshot.
        allowed = total / sigma + prior_residual @ prior_residual / 2 + 2 * p
        for share in (*0.25 ** np.arange(20), 0.0):
            change = share * root @ move
            total = regression.loss_at(step + change, residual)
            new_prior_residual = min(math.hypot(*prior_residual + prior_root @ change), 1e150)
            if total / sigma + new_prior_residual**2 / 2 <= allowed:
                break
        step = step + change
        # In a tail the smoothed curvature is too high, so steps fall short of the way that is left.
        if iteration >= 2 and math.hypot(*move) < (1 - regression.tilt**2) * math.sqrt(p) / 2:
            break
    return Mode(step, residual, root, log_sigma, log_sigma_sd)


def _covariance_root(curvature: Floats, prior_root: Floats) -> Floats:
    """Invert the root of the precision, without squaring the gap between data and prior."""
    norms = np.sqrt(curvature.diagonal()) + 1e-300
    values, vectors = np.linalg.eigh(curvature / norms / norms[:, None])
    data_root = np.sqrt(np.maximum(values, 1e-15))[:, None] * vectors.T * norms
    return dtrtri(np.linalg.qr(np.vstack([data_root, prior_root]), mode="r"))[0]


@kernel
def log_sigma_mode(prior: Floats, n: float, total: float) -> tuple[float, float]:
    """Return the mode and sd of log sigma given the sum of absolute residuals, by bisection."""
    if prior[FORM] == Shape.CONSTANT.value:
        return np.log(prior[LOCATION]), 1.0
    low, high = -340.0, 340.0
    for _ in range(48):
        middle = (low + high) / 2
        if total * np.exp(-middle) - n + log_scale_prior(prior, middle)[1] > 0:
            low = middle
        else:
            high = middle
    before = log_scale_prior(prior, low - 1e-4)[1]
    after = log_scale_prior(prior, low + 1e-4)[1]
    return low, 1 / np.sqrt(total * np.exp(-low) + (before - after) / 2e-4)
