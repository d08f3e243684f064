"""The fits that the pilot can be made of: an MM-estimate, a normal likelihood, or a mixed model.

Each is fitted to the ``bulk``, with every row divided by its ``relative`` scale.
"""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np

from bambi_pzy.core.numerics.arrays import Floats, Integers, Mask, blocks, dense
from bambi_pzy.core.numerics.linalg import whitening
from bambi_pzy.core.numerics.robust import FITS
from bambi_pzy.core.regression.estimators import (
    M_EFFICIENCY,
    M_TUNING,
    bisquare_weights,
    least_squares,
    mm_estimate,
)
from bambi_pzy.core.regression.regressors import Regressors
from bambi_pzy.core.weighting.columns.standardised import Standardised
from bambi_pzy.core.weighting.columns.subsample import copies_of
from bambi_pzy.core.weighting.constants import FEWEST_TIED, MOST_STEPS
from bambi_pzy.core.weighting.pilot.latent import tobit
from bambi_pzy.core.weighting.pilot.mixed import GroupFit, mixed_regression


class Known(NamedTuple):
    """What the pilot has learnt so far. Each array has a value for every row.

    Attributes
    ----------
    y : ndarray
        The standardised response, with stand-ins for what censoring or truncation hides.
    relative : ndarray
        The relative scale.
    bulk, fits : ndarray
        The rows to fit, and the rows to start from.
    """

    y: Floats
    relative: Floats
    bulk: Mask
    fits: Mask


class Location(NamedTuple):
    """A fit in standardised units.

    Attributes
    ----------
    coefficients : ndarray
    residual : ndarray of shape (rows,)
        Over the row's ``relative`` scale and ``spread``, so that its sd is ``scale``.
    scale : float
    hat : ndarray of shape (rows,)
        The variance that extrapolation adds to that, over ``scale²``. It is 0 within the bulk.
    spread : ndarray of shape (rows,)
        By how much the uncertainty of its group effects widens a row's error.
    groups : GroupFit
    """

    coefficients: Floats
    residual: Floats
    scale: float
    hat: Floats
    spread: Floats
    groups: GroupFit

    @classmethod
    def flat(cls, coefficients: Floats, residual: Floats, scale: float, hat: Floats) -> Self:
        """Return a fit that has no group effects, from the attributes of the same names."""
        spread = np.broadcast_to(1.0, len(hat))
        return cls(coefficients, residual, scale, hat, spread, GroupFit(np.zeros(0), {}))

    def variance(self, rows: Integers) -> Floats:
        """Return that of some rows' fitted values, with group effects, over the noise's."""
        return (1 + self.hat[rows]) * self.spread[rows] ** 2 - 1


type Fit = Callable[[Known], Location]


def by_mm(data: Standardised, sample: Integers, known: Known) -> Location:
    """Make an MM-estimate on the sample, and take one step towards that on all rows."""
    rows, counts = sample[known.bulk[sample]], data.problem.frequencies
    design, y, relative = Regressors(data.design(rows)), known.y[rows], known.relative[rows]
    fitted, scale = mm_estimate(design, y, known.fits[rows], relative)
    coefficients, share = design.coefficients(fitted), _sampled_share(data, known, rows)
    if share < 1 and scale > 0:
        score = np.zeros(len(coefficients))
        for block in blocks(len(counts)):
            columns, own = data.design(block), known.relative[block]
            residual = (known.y[block] - coefficients @ columns) / own
            weights = bisquare_weights(residual, M_TUNING * scale) * known.bulk[block]
            score += columns @ (weights * counts[block] * residual / own)
        weights = bisquare_weights((y - fitted) / relative, M_TUNING * scale) + 1e-8
        coefficients += design.solve(weights / relative**2, share * score)
    hat = _extrapolation(data, known, design, share / np.mean(relative**-2))
    return Location.flat(
        coefficients, data.residuals(coefficients, known.y) / known.relative, scale, hat
    )


def by_likelihood(data: Standardised, sample: Integers, known: Known) -> Location:
    """Fit the rows that fit by normal likelihood: least squares, or tobit if some are censored.

    A robust fit would take a pile of rows at a bound, or at the top of a scale, for the only good
    ones. Any groups are left in the noise.
    """
    sides, fits = data.problem.sides, known.fits | data.on_scale
    for _ in range(MOST_STEPS):
        rows = sample[(known.bulk & fits)[sample]]
        rows = rows if len(rows) >= data.problem.fewest_rows else sample
        design = Regressors(data.design(rows))
        fitted, scale = tobit(design, data.y[rows], sides[rows], known.relative[rows])
        coefficients = design.coefficients(fitted)
        residual = data.residuals(coefficients, data.y) / known.relative
        previous, fits = (
            fits,
            (np.abs(residual) <= FITS * scale) | (sides * residual < 0) | data.on_scale,
        )
        if not (known.bulk & (fits != previous)).any():
            break
    variance = _sampled_share(data, known, rows) / np.mean(known.relative[rows] ** -2.0)
    fit = Location.flat(
        coefficients, residual, scale, _extrapolation(data, known, design, variance)
    )
    return fit._replace(groups=GroupFit(np.zeros(len(data.problem.groups)), {}))


def _sampled_share(data: Standardised, known: Known, rows: Integers) -> float:
    return min(len(rows) / float(data.problem.frequencies @ known.bulk), 1)


def _extrapolation(data: Standardised, known: Known, design: Regressors, variance: float) -> Floats:
    """Return each row's ``Location.hat``.

    Parameters
    ----------
    data, known : Standardised, Known
    design : Regressors
        Those of the sampled rows that were fitted.
    variance : float
        What all rows, and their relative scales, multiply the variance of a fit to those by.
    """
    hat, outside = np.zeros(len(known.y)), np.flatnonzero(~known.bulk)
    hat[outside] = (
        variance / M_EFFICIENCY * data.hat(design, outside) / known.relative[outside] ** 2
    )
    return hat


def mixed_model(data: Standardised, sample: Integers, near: Mask) -> Fit:
    """Return the fit of group effects to all rows. Its scale is the ``sample``'s.

    Only the rows that are ``near`` in their predictors can show their group to be remote.
    """
    problem, n = data.problem, len(data.y)
    # A row is judged by the others of its group, and its own copies are among those.
    copies = copies_of(problem.predictors, data.y, problem.counts)
    rows = np.append(np.arange(n), np.repeat(np.arange(n), np.maximum(copies - 1, 0)))
    columns, groups = dense(data.design(rows)), [group.take(rows) for group in problem.groups]
    # Rows that share one far response agree only as a code for "missing" does.
    coded = ~data.credible
    _, value, ties = np.unique(problem.y[coded], return_inverse=True, return_counts=True)
    coded[coded] = ties[value] >= FEWEST_TIED

    def by_mixed_model(known: Known) -> Location:
        bulk, relative = (known.bulk & (copies > 0))[rows], known.relative[rows]
        matrix, y = columns / relative, known.y[rows] / relative
        vouching = ((near | known.bulk) & ~coded & (copies > 0))[rows]

        # The screen knows nothing of groups and may have rejected a far one, so it is only a start.
        design, basis = Regressors(matrix[:, bulk]), whitening(matrix[:, bulk])[0]
        start = least_squares(design, y[bulk], np.zeros(bulk.sum()), known.fits[rows][bulk])
        start = design.coefficients(start)
        fit = mixed_regression(basis @ matrix, y - start @ matrix, groups, bulk, vouching, relative)

        # What is left gets the flat pilot's level and scale, so a needless term changes no weight.
        # The slopes stay: free again, they could chase the few independent rows of a small table.
        left = fit.residual[sample[known.bulk[sample]]]
        constant = Regressors(np.ones((1, len(left))))
        level, scale = mm_estimate(constant, left, rank=design.rank)
        fits = np.abs(left - level) <= FITS * scale * (1 + design.rank / len(left))
        level, scale = mm_estimate(constant, left, fits, rank=design.rank)
        coefficients, hat = start + fit.coefficients @ basis, fit.hat[:n] * ~known.bulk
        residual = fit.residual[:n] - level[0]
        return Location(coefficients, residual, scale, hat, fit.spread[:n], fit.groups)

    return by_mixed_model
