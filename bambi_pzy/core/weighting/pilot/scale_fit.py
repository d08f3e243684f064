"""Learning the relative scale from the pilot's residuals.

``log c`` is a regression of their sizes on the normal scores of a few indexes: columns, the levels
of factors, or the fitted value. These are chosen by forward selection, so equal noise gives exactly
1. Ranks bound the indexes, and clipping bounds the sizes.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from scipy.special import ndtri

from bambi_pzy.core.numerics.arrays import Floats, Integers, Matrix, dense, take_rows
from bambi_pzy.core.numerics.robust import FITS, WILD, median
from bambi_pzy.core.weighting.columns.standardised import Standardised
from bambi_pzy.core.weighting.pilot.relative_scale import SCORES, RelativeScale, knots_and_scores

LEVEL = 0.1  # of the tests together; a scale that is needless costs less than one that is missed
FEWEST_ROWS = 10  # off an index's commonest value; fewer cannot tell noise from outliers
LOPSIDED = 1 / 3  # of the evidence from one side of the fit, the least that the other must give
MOST_STEPS = 20  # both of selection and of Fisher scoring, where about five are usual
LEAST_EFFECT = 0.25  # in log c, from end to end of an index; less hardly changes an interval


@dataclass(frozen=True)
class Sizes:
    """How a residual in scales speaks of its row's scale.

    Attributes
    ----------
    degree, clip : float
        Its size is clipped and raised to this degree.
    wild : float
        Beyond this size it says nothing.
    """

    degree: int = 1
    clip: float = FITS
    wild: float = WILD

    def excess(self, error: Floats) -> tuple[Floats, Floats]:
        """Return each row's score for its log scale, and how much the row counts.

        Noise lies on both sides of a fit, and a cluster of bad rows on one. So the clipped rows of
        one side together count for no more than those of the other.
        """
        size = np.abs(error)
        mass, sides = np.where(size <= self.wild, 1.0, 0.0), (error > self.clip, error < -self.clip)
        counts = [mass @ side + 1 for side in sides]
        for side, count in zip(sides, counts, strict=True):
            mass[side] *= min(counts) / count
        usual: float = (2 / np.pi) ** 0.5 if self.degree == 1 else 1  # for a standard normal error
        return (np.minimum(size, self.clip) ** self.degree / usual - 1) / self.degree, mass

    def tests(self, levels: Matrix, trends: Floats, error: Floats) -> Floats:
        """Return the size of the score test of each feature, given as (features, rows).

        A near cluster bends a trend on its own side of the fit, so a lopsided one gets 0. A level
        has too few rows to compare its sides.
        """
        excess, mass = self.excess(error)
        of_levels = _score_tests(levels, excess, mass, LEAST_EFFECT)
        of_trends = _score_tests(trends, excess, mass, LEAST_EFFECT / np.ptp(SCORES))
        sides = [
            _score_tests(trends, excess, 1.0 * (side * error > -1e-6) * (mass > 0))
            for side in (-1, 1)
        ]
        weaker, stronger = np.sort(np.sign(of_trends) * sides, axis=0)
        return np.abs(np.append(of_levels, of_trends * (weaker >= LOPSIDED * stronger)))

    def regress(self, features: Floats, error: Floats) -> tuple[Floats, Floats]:
        """Fit a gamma regression with a log link, by Fisher scoring.

        Return the slopes on ``(features, rows)``, and the errors over their fitted scales.
        """
        design = np.vstack([np.ones(len(error)), features])
        inverse, total = np.linalg.pinv(design), np.zeros(len(design))
        for _ in range(MOST_STEPS):
            excess, mass = self.excess(error)
            step = (mass * excess) @ inverse
            change = step @ design
            error, total = error * np.exp(-change), total + step
            if np.abs(change).max() < 0.01:
                break
        return total[1:], np.asarray(error, dtype=float)


def learn_scale(
    known: RelativeScale,
    data: Standardised,
    rows: Integers,
    error: Floats,
    slopes: Floats | None,
    sizes: Sizes,
) -> RelativeScale:
    """Refit a scale, and add to it each index whose score test passes Bonferroni's limit.

    Parameters
    ----------
    rows : ndarray
        The positions to learn from.
    error : ndarray of shape (rows,)
        Their residuals in scales, under the ``known`` one.
    slopes : ndarray of shape (common columns,) or None
        The pilot's. If None, only the levels of factors are tried.
    """
    predictors, scale = take_rows(data.problem.predictors, rows), known
    (across, levels), (along, trends) = _levels(data, predictors), _trends(data, predictors, slopes)
    directions = np.vstack([across, along])
    # The copies of a row are no further evidence, except on a short scale, where rows must tie.
    copies = np.unique(error.round(9), return_counts=True)[1]
    inflation = copies @ copies / len(error) if data.on_scale is None else 1
    if not len(directions) or len(error) < 2 * FEWEST_ROWS * inflation:
        return known
    limit = -ndtri(LEVEL / 2 / len(directions)) * inflation**0.5
    error = _about_medians(error, levels)
    while True:
        features = scale.features(predictors)
        steps, error = sizes.regress(features, error)
        scale = replace(scale, slopes=scale.slopes + steps)
        tests = sizes.tests(levels, trends, error)
        best = np.argmax(tests >= tests.max() - 1e-6)  # of equal indexes, a column comes first
        if tests[best] < limit or len(scale) >= MOST_STEPS:
            return replace(scale, level=np.array(-median(scale.slopes @ features)))
        scale = scale.with_index(directions[best], predictors)


def _levels(data: Standardised, predictors: Floats) -> tuple[Floats, Matrix]:
    """Return the direction and the 0/1 feature of each large level.

    A factor's reference level has no column. It is where the sum of the others is 0.
    """
    columns, axes = data.columns, np.eye(len(predictors))
    terms = [term for term in data.problem.wide_terms if columns.indicator[term].all()]
    sums = np.reshape([axes[term].sum(axis=0) for term in terms], (len(terms), len(axes)))
    parts = columns.pattern(predictors, columns.indicator)[1:], 1.0 * (sums @ predictors == 0)
    features = sparse.vstack(parts, "csr") if columns.are_sparse else np.vstack(parts)
    sizes = features.sum(axis=1)
    large = np.minimum(sizes, predictors.shape[1] - sizes) >= FEWEST_ROWS
    return np.vstack([axes[columns.indicator], sums])[large], features[large]


def _about_medians(error: Floats, levels: Matrix) -> Floats:
    """Centre the levels with many outliers: a noisy one's fit may have settled on a few rows."""
    error = error.copy()
    for j in np.flatnonzero(levels @ (np.abs(error) > FITS) > levels.sum(axis=1) / 10):
        rows = dense(levels[[j]])[0] > 0
        error[rows] -= median(error[rows])
    return error


def _trends(data: Standardised, predictors: Floats, slopes: Floats | None) -> tuple[Floats, Floats]:
    """Return the direction and the normal scores of each other column, and of the fitted value."""
    axes = np.eye(len(predictors))
    if slopes is None or not len(axes):
        return axes[:0], predictors[:0]
    directions = np.vstack([axes[~data.columns.indicator], slopes @ axes[: len(slopes)]])
    features = np.array([np.interp(own, *knots_and_scores(own)) for own in directions @ predictors])
    varied = [np.count_nonzero(np.abs(own - median(own)) > 1e-6) >= FEWEST_ROWS for own in features]
    return directions[varied], features[varied]


def _score_tests(features: Matrix, excess: Floats, mass: Floats, least: float = 0) -> Floats:
    """Return each feature's correlation with the excess, in standard errors.

    It is 0 if the slope is under ``least``.
    """
    total = mass.sum() + 1e-300
    excess = excess - mass @ excess / total
    spread = (features * features) @ mass - (features @ mass) ** 2 / total
    variance = np.maximum(spread, 0) * (mass @ excess**2) / total
    scores = features @ (mass * excess)
    return scores * (np.abs(scores) >= least * spread) / np.sqrt(variance + 1e-9)
