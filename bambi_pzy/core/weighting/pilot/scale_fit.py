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
from bambi_pzy.core.numerics.robust import TAIL, WILD, median
from bambi_pzy.core.weighting.columns.standardised import Standardised
from bambi_pzy.core.weighting.columns.summary import Columns
from bambi_pzy.core.weighting.constants import FEWEST_ROWS, MOST_STEPS
from bambi_pzy.core.weighting.pilot.relative_scale import (
    SCORES,
    RelativeScale,
    interpolate,
    knots_and_scores,
)

LEVEL = 0.1  # of the tests together; a scale that is needless costs less than one that is missed
LOPSIDED = 1 / 3  # of the evidence from one side of the fit, the least that the other must give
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
    fewest : float
        The rows that it takes to judge a level.
    stride : float
        The most by which the first step of a fit may change a log scale. Later ones are shorter.
    """

    degree: int = 1
    clip: float = TAIL
    wild: float = WILD
    fewest: float = FEWEST_ROWS
    stride: float = np.inf

    def excess(self, error: Floats) -> tuple[Floats, Floats]:
        """Return each row's score for its log scale, and how much the row counts.

        Noise lies on both sides of a fit, and a cluster of bad rows on one. So the clipped rows of
        one side together count for no more than those of the other.
        """
        size = np.abs(error)
        mass, clipped = np.ones(len(size)), np.flatnonzero(size > self.clip)
        counted, side = size[clipped] <= self.wild, (error[clipped] > 0).astype(np.intp)
        counts = np.bincount(side, counted, minlength=2) + 1
        mass[clipped], size[clipped] = counted * counts.min() / counts[side], self.clip
        usual = (2 / np.pi) ** (1 - self.degree / 2)  # for a standard normal error
        return size**self.degree / (usual * self.degree) - 1 / self.degree, mass

    def centred(self, error: Floats, levels: Matrix) -> Floats:
        """Centre the levels with many outliers: a noisy one's fit may rest on a few rows."""
        error = error.copy()
        for j in np.flatnonzero(levels @ (np.abs(error) > TAIL) > levels.sum(axis=1) / 10):
            rows = dense(levels[[j]])[0] > 0
            error[rows] -= median(error[rows])
        return error

    def best_index(self, levels: Matrix, trends: Floats, error: Floats, limit: float) -> int | None:
        """Return the feature with the largest score test, if that passes a ``limit``.

        A near cluster bends a trend on its own side of the fit, so a lopsided one is passed over.
        A level has too few rows to compare its sides.

        Parameters
        ----------
        levels, trends : array of shape (features, rows)
            They are counted in this order. Of equal ones, the first is taken.
        error : ndarray of shape (rows,)
        limit : float
        """
        excess, mass = self.excess(error)
        of_levels = _score_tests(levels, excess, mass, LEAST_EFFECT)
        of_trends = _score_tests(trends, excess, mass, LEAST_EFFECT / np.ptp(SCORES))
        if len(passed := np.flatnonzero(np.abs(of_trends) >= limit)):
            halves = (np.sign(mass) * (side * error > -1e-6) for side in (-1, 1))
            sides = [_score_tests(trends[passed], excess, half) for half in halves]
            weaker, stronger = np.sort(np.sign(of_trends[passed]) * sides, axis=0)
            of_trends[passed] *= weaker >= LOPSIDED * stronger
        tests = np.abs(np.append(of_levels, of_trends))
        return int(np.argmax(tests >= tests.max() - 1e-6)) if tests.max() >= limit else None

    def regress(self, features: Floats, error: Floats) -> tuple[Floats, Floats]:
        """Fit a gamma regression with a log link, by Fisher scoring.

        Return the slopes on ``(features, rows)``, and the errors over their fitted scales.
        """
        design = np.vstack([np.ones(len(error)), features])
        inverse, total = np.linalg.pinv(design @ design.T, 1e-12), np.zeros(len(design))
        for longest in self.stride / np.arange(1, MOST_STEPS + 1):
            excess, mass = self.excess(error)
            step = inverse @ (design @ (mass * excess))
            change = step @ design
            if (largest := np.abs(change).max()) > longest:
                step, change = step * longest / largest, change * longest / largest
            error, total = error * np.exp(-change), total + step
            if largest < 0.01:
                break
        return total[1:], np.asarray(error, dtype=float)


def scale_by_formula(predictors: Floats, relative: Floats, error: Floats, rows: Integers) -> Floats:
    """Refit each row's relative scale on the predictors of sigma, which may explain any ratio.

    Parameters
    ----------
    predictors : ndarray of shape (columns, rows)
    relative, error : ndarray of shape (rows,)
        The relative scale so far, and the residuals in scales under it.
    rows : ndarray
        The positions to learn from.
    """
    features = Columns.of(predictors, rows).standardise(predictors)
    slopes, _ = Sizes(wild=np.inf).regress(features[:, rows], error[rows])
    logs = np.log(relative) + slopes @ features
    return np.exp(np.clip(logs - median(logs[rows]), -10, 10))


def learn_scale(
    scale: RelativeScale,
    data: Standardised,
    rows: Integers,
    error: Floats,
    slopes: Floats,
    sizes: Sizes | None = None,
) -> RelativeScale:
    """Refit a scale, and add to it each index whose score test passes Bonferroni's limit.

    Parameters
    ----------
    scale : RelativeScale
        The one that has been learnt so far.
    data : Standardised
    rows : ndarray
        The positions to learn from.
    error : ndarray of shape (rows,)
        Their residuals in scales, under that one.
    slopes : ndarray of shape (common columns,)
        The pilot's.
    sizes : Sizes, optional
        By default those that suit the response.
    """
    measured, width = np.flatnonzero(~data.columns.indicator), len(data.problem.predictors)
    along = np.vstack(
        [np.arange(width) == measured[:, None], np.pad(slopes, (0, data.problem.extra))]
    )
    if data.is_short and sizes is None:
        # The noise changes its shape with the mean, so only its variance compares. The mean is
        # seldom straight either, and unequal weights along it would change what is fitted.
        within = np.broadcast_to(data.on_scale, len(data.y))[rows]
        rows, error, along = rows[within], error[within], along[:0]
        sizes, inflation = Sizes(2, np.inf, np.inf), 1.0
    else:  # the copies of a row are no further evidence
        copies = np.unique(error.round(9), return_counts=True)[1]
        sizes, inflation = sizes or Sizes(), float(copies @ copies) / max(len(error), 1)
    if len(error) < 2 * sizes.fewest * max(inflation, 1):
        return scale
    predictors = take_rows(data.problem.predictors, rows)
    across, levels = large_levels(data, predictors, sizes.fewest)
    along, trends = _trends(along, predictors, sizes.fewest)
    if not len(directions := np.vstack([across, along])):
        return scale
    limit = -ndtri(LEVEL / 2 / len(directions)) * inflation**0.5
    error = sizes.centred(error, levels)
    while True:
        features = scale.features(predictors)
        steps, error = sizes.regress(features, error)
        scale = replace(scale, slopes=scale.slopes + steps)
        best = sizes.best_index(levels, trends, error, limit)
        if best is None or len(scale) >= MOST_STEPS:
            return replace(scale, level=np.array(-median(scale.slopes @ features)))
        scale = scale.with_index(directions[best], predictors)


def large_levels(data: Standardised, predictors: Floats, fewest: float) -> tuple[Floats, Matrix]:
    """Return the direction and the 0/1 feature of each large level.

    A factor's reference level has no column. It is where the sum of the others is 0.
    """
    columns, axes = data.columns, np.eye(len(predictors))
    terms = [term for term in data.problem.wide_terms if columns.indicator[term].all()]
    sums = np.reshape([axes[term].sum(axis=0) for term in terms], (len(terms), len(axes)))
    parts = columns.pattern(predictors, columns.indicator)[1:], 1.0 * (sums @ predictors == 0)
    features = sparse.vstack(parts, "csr") if columns.are_sparse else np.vstack(parts)
    sizes = features.sum(axis=1)
    large = np.minimum(sizes, predictors.shape[1] - sizes) >= fewest
    return np.vstack([axes[columns.indicator], sums])[large], features[large]


def _trends(directions: Floats, predictors: Floats, fewest: float) -> tuple[Floats, Floats]:
    """Return the directions along which enough rows differ, and their normal scores."""
    features, varied = directions @ predictors, np.zeros(len(directions), dtype=bool)
    for j, own in enumerate(features):
        knots, scores = knots_and_scores(own)
        own[:] = interpolate(own, knots, scores)
        varied[j] = np.count_nonzero(np.abs(own - scores[len(scores) // 2]) > 1e-6) >= fewest
    return directions[varied], features[varied]


def _score_tests(features: Matrix, excess: Floats, mass: Floats, least: float = 0) -> Floats:
    """Return each feature's correlation with the excess, in standard errors.

    Parameters
    ----------
    features : array of shape (features, rows)
    excess, mass : ndarray of shape (rows,)
        As ``Sizes.excess`` gives them.
    least : float
        The test is 0 if the slope is smaller.
    """
    total = mass.sum() + 1e-300
    excess = excess - mass @ excess / total
    spread = (features * features) @ mass - (features @ mass) ** 2 / total
    variance = np.maximum(spread, 0) * (mass @ excess**2) / total
    scores = features @ (mass * excess)
    return scores * (np.abs(scores) >= least * spread) / np.sqrt(variance + 1e-9)
