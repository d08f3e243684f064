"""The error law and its fit, written with SciPy alone from the description in docs/method.md."""

import numpy as np
from scipy import optimize, stats
from scipy.special import expit

PRIOR = stats.norm([0, 0.15, 0, 3, -5.5], [0.5, 0.3, 0.15, 1.3, 1.5])
CAUCHY = stats.cauchy(scale=10)


class Law:
    def __init__(self, numbers, *, outliers=True):
        mode, scale, skew, nu, gross = numbers
        self.mode, self.gross = mode, outliers * expit(gross) / 2
        self.sides = [stats.t(2 + np.exp(nu), mode, np.exp(scale + s * skew)) for s in (-1, 1)]
        self.shares = 2 * expit([-2 * skew, 2 * skew])

    @classmethod
    def of(cls, idata, **arguments):
        return cls(idata["pzy"]["errors_numbers"].to_numpy(), **arguments)

    def pdf(self, e):
        (lower, upper), (a, b) = self.sides, self.shares
        ordinary = np.where(e < self.mode, a * lower.pdf(e), b * upper.pdf(e))
        return (1 - self.gross) * ordinary + self.gross * CAUCHY.pdf(e)

    def cdf(self, e):
        (lower, upper), (a, b) = self.sides, self.shares
        ordinary = np.where(e < self.mode, a * lower.cdf(e), 1 - b * upper.sf(e))
        return (1 - self.gross) * ordinary + self.gross * CAUCHY.cdf(e)


def posterior_mode(log_likelihood):
    """Return the five numbers that maximise a function of the law, plus their log-prior."""

    def loss(numbers):
        return -log_likelihood(Law(numbers)) - PRIOR.logpdf(numbers).sum()

    return optimize.minimize(loss, PRIOR.mean(), bounds=[(-12, 12)] * 5).x
