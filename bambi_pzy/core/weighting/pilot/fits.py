"""The fits that the pilot can be made of: an MM-estimate, a normal likelihood, or a mixed model.

Each is fitted to the ``bulk``, with every row divided by its ``relative`` scale.
"""

from typing import NamedTuple

import numpy as np

from bambi_pzy.core.likelihood.linear import GroupEffect
from bambi_pzy.core.numerics.arrays import Floats, Integers, Mask, blocks, dense
from bambi_pzy.core.numerics.linalg import whitening
from bambi_pzy.core.regression.estimators import (
    M_EFFICIENCY,
    M_TUNING,
    bisquare_weights,
    least_squares,
    mm_estimate,
)
from bambi_pzy.core.regression.regressors import Regressors
from bambi_pzy.core.weighting.columns.standardised import Standardised
from bambi_pzy.core.weighting.columns.subsample import copies_of, survey
from bambi_pzy.core.weighting.columns.summary import Columns
from bambi_pzy.core.weighting.high_breakdown import high_breakdown_fit
from bambi_pzy.core.weighting.pilot.latent import tobit
from bambi_pzy.core.weighting.pilot.mixed import mixed_regression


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
    evidence : ndarray of shape (group effects,)
    """

    coefficients: Floats
    residual: Floats
    scale: float
    hat: Floats
    spread: Floats
    evidence: Floats

    def variance(self, rows: Integers) -> Floats:
        """Return that of some rows' fitted values, with group effects, over the noise's."""
        return (1 + self.hat[rows]) * self.spread[rows] ** 2 - 1


def by_mm(data: Standardised, known: Known, sample: Integers) -> Location:
    """Make an MM-estimate on the sample, and take one step towards that on all rows."""
    rows = sample[known.bulk[sample]]
    design, y, relative = Regressors(data.design(rows)), known.y[rows], known.relative[rows]
    fitted, scale = mm_estimate(design, y, known.fits[rows], relative)
    coefficients, share = design.coefficients(fitted), _sampled_share(data, known, rows)
    if share < 1 and scale > 0:
        score, counts = np.zeros(len(coefficients)), data.problem.frequencies
        for block in blocks(len(counts)):
            columns, own = data.design(block), known.relative[block]
            residual = (known.y[block] - coefficients @ columns) / own
            weights = (
                bisquare_weights(residual, M_TUNING * scale) * known.bulk[block] * counts[block]
            )
            score += columns @ (weights * residual / own)
        weights = bisquare_weights((y - fitted) / relative, M_TUNING * scale) + 1e-8
        coefficients += design.solve(weights / relative**2, share * score)
    return _without_groups(data, known, design, rows, coefficients, scale)


def by_likelihood(data: Standardised, known: Known, sample: Integers) -> Location:
    """Fit the rows that fit by normal likelihood: least squares, or tobit if some are censored.

    A robust fit would take a pile of rows at a bound, or at the top of a scale, for the only good
    ones. Any groups are left in the noise.
    """
    rows = sample[(known.bulk & known.fits)[sample]]
    rows = rows if len(rows) >= data.problem.fewest_rows else sample
    design, side = Regressors(data.design(rows)), data.problem.sides[rows]
    fitted, scale = tobit(design, data.y[rows], side, known.relative[rows])
    fit = _without_groups(data, known, design, rows, design.coefficients(fitted), scale)
    return fit._replace(evidence=np.zeros(len(data.problem.groups)))


def _sampled_share(data: Standardised, known: Known, rows: Integers) -> float:
    counts = data.problem.counts
    total = np.count_nonzero(known.bulk) if counts is None else counts @ known.bulk
    return min(len(rows) / float(total), 1)


def _without_groups(
    data: Standardised,
    known: Known,
    design: Regressors,
    rows: Integers,
    coefficients: Floats,
    scale: float,
) -> Location:
    """Measure every row by a fit to some ``rows``."""
    hat, outside = np.zeros(len(known.y)), np.flatnonzero(~known.bulk)
    variance = _sampled_share(data, known, rows) / np.mean(known.relative[rows] ** -2.0)
    hat[outside] = (
        variance / M_EFFICIENCY * data.hat(design, outside) / known.relative[outside] ** 2
    )
    residual = data.residuals(coefficients, known.y)
    residual /= known.relative
    return Location(coefficients, residual, scale, hat, np.broadcast_to(1.0, len(hat)), np.zeros(0))


def by_mixed_model(data: Standardised, known: Known, sample: Integers) -> Location:
    """Fit group effects to all rows. The scale is the ``sample``'s, as it is without them."""
    problem, n = data.problem, len(known.y)
    # A row is judged by the others of its group, and its own copies are among those.
    copies = copies_of(problem.predictors, data.y, problem.counts)
    rows = np.append(np.arange(n), np.repeat(np.arange(n), np.maximum(copies - 1, 0)))
    bulk, relative = (known.bulk & (copies > 0))[rows], known.relative[rows]
    matrix, y = dense(data.design(rows)) / relative, known.y[rows] / relative
    groups = []
    for group in problem.groups:
        unit = Columns.of(group.values[None])
        values = group.values[rows] / np.hypot(unit.centre, unit.spread) / relative
        groups.append(GroupEffect(group.codes[rows], values))

    # The screen knows nothing of groups, and may have rejected a far one. It only gives a start.
    design, basis = Regressors(matrix[:, bulk]), whitening(matrix[:, bulk])[0]
    start = least_squares(design, y[bulk], np.zeros(bulk.sum()), known.fits[rows][bulk])
    start = design.coefficients(start)
    fit = mixed_regression(basis @ matrix, y - start @ matrix, groups, bulk)
    level, scale = _level_and_scale(fit.residual[sample[known.bulk[sample]]], design.rank)
    hat = np.where(known.bulk, 0, fit.hat[:n])
    coefficients = start + fit.coefficients @ basis
    return Location(
        coefficients, fit.residual[:n] - level, scale, hat, fit.spread[:n], fit.evidence
    )


def _level_and_scale(residual: Floats, rank: int) -> tuple[float, float]:
    """Fit what group effects leave by a constant alone, allowing for ``rank`` coefficients.

    A needless group term then changes no weight. The coefficients stay as they are: free again,
    they could chase the few independent rows of a small table.
    """
    ones = np.ones((1, len(residual)))
    columns, _ = survey(ones[:0], residual)
    fit = high_breakdown_fit(ones, residual, columns, intercept=True, rank=rank)
    fits = np.abs(residual - fit.coefficients[0]) <= fit.limit
    fitted, scale = mm_estimate(fit.design, residual, fits, rank=rank)
    return fitted[0], scale
