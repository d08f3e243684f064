"""Scoring group terms whose variance the data cannot tell from zero.

The effects of a needless term keep some posterior spread. That rounds off the peak of the Laplace
predictive density, which then suits smooth noise better, so the term wins a log score without
predicting anything. In a score, that spread is therefore counted as noise: it leaves ``mu`` and
widens ``sigma``. The mean and the variance of each prediction stay as they are.

``mu`` has shape (draws, rows), and ``sigma`` the same or one column.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from scipy.special import softmax

from bambi_pzy.core.arrays import Floats, Integers, Mask

# Posterior sds of the log of the effects' spread. A variance that is estimated at two standard
# errors from zero gives about the second, and one at four gives less than the first.
CLEAR, DOUBTFUL = 0.15, 0.45
MOST_DRAWS = 2000  # enough to place a term between those


class DoubtfulTerm(NamedTuple):
    """Each row's level, and effects of shape (draws, levels) with a variance of their doubt."""

    codes: Integers
    effects: Floats

    @classmethod
    def of(cls, codes: Integers, effects: Floats, doubt: float) -> Self:
        """Centre and scale the draws of a term's effects."""
        centred = np.subtract(effects, effects.mean(axis=1, keepdims=True), order="F")
        centred *= np.sqrt(doubt / effects.var(axis=1, ddof=1).mean())
        return cls(codes, centred)

    def take(self, rows: Integers | slice) -> Self:
        """Return the term for some rows."""
        return self._replace(codes=self.codes[rows])


def doubt_of(effects: Floats, seen: Mask | slice = slice(None)) -> float:
    """Return 0 if effects of shape (draws, levels) clearly differ, up to 1 if they well may not.

    Only levels that were ``seen`` count, since the others' effects are as uncertain as the sd.
    """
    effects = effects[:: -(-len(effects) // MOST_DRAWS), seen]
    if effects.shape[1] < 2:
        return 0.0
    spread = effects.std(axis=1)
    return float(np.interp(np.log(spread + 1e-300).std(), (CLEAR, DOUBTFUL), (0, 1)))


def as_noise(
    mu: Floats,
    sigma: Floats,
    weights: Floats,
    terms: Sequence[DoubtfulTerm],
    log_ratios: Floats | None = None,
) -> tuple[Floats, Floats]:
    """Return ``mu`` and ``sigma`` with the doubtful variance moved from the one to the other.

    Of a level's posterior variance ``v``, the part ``v² / sd²`` comes from its prior, and the rest
    from noise in its rows. Only the first is moved. The rest rounds the peak too, but that noise
    costs the fit more than the rounding gains, as it does for a needless common term.

    Parameters
    ----------
    weights : ndarray of shape (rows,)
        The predictive weights.
    log_ratios : ndarray of shape (draws, rows), optional
        Importance weights that leave each row out of the posterior.
    """
    if not terms:
        return mu, sigma
    shares = softmax(np.zeros((len(mu), 1)) if log_ratios is None else log_ratios, axis=0)
    mean = (shares * mu).sum(axis=0)
    deviations = mu - mean
    weighted = shares * deviations
    variance = (weighted * deviations).sum(axis=0)
    # Covariances with mu stand for v, since an effect may only trade off against another term.
    moved = sum((weighted * term.effects[:, term.codes]).sum(axis=0) ** 2 for term in terms)
    moved = np.minimum(moved, variance)
    deviations *= np.sqrt(1 - moved / (variance + 1e-300))
    return mean + deviations, widened(sigma, weights, moved)


def widened(sigma: Floats, weights: Floats, variance: Floats) -> Floats:
    """Return the ``sigma`` that adds a variance to that of ``Laplace(mu, sigma / weights)``."""
    return np.sqrt(sigma**2 + weights**2 * variance / 2)
