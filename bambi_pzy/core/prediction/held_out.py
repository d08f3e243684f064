"""A fit to some rows, as it scores the others."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from bambi_pzy.core.likelihood.linear import Coefficients
from bambi_pzy.core.numerics.arrays import Floats
from bambi_pzy.core.prediction.learning import learn_errors
from bambi_pzy.core.prediction.new_groups import Unseen, log_density_in_new_groups, unseen_levels
from bambi_pzy.core.prediction.predictive import Learnt, Predictive
from bambi_pzy.core.weighting.law import PredictiveLaw
from bambi_pzy.core.weighting.problem import Problem
from bambi_pzy.core.weighting.result import RobustAnalysis


@dataclass(frozen=True)
class Fold:
    """All that was learnt without the held-out rows. The effects of ``unseen`` levels are zero."""

    coefficients: Coefficients
    unseen: Unseen
    law: PredictiveLaw
    learnt: Learnt | None

    @classmethod
    def of(
        cls,
        problem: Problem,
        weighting: RobustAnalysis,
        coefficients: Coefficients,
        sigma: Floats,
        covariance: Floats,
    ) -> Self:
        """Learn the errors anew. The other arguments are those of ``learn_errors``.

        Parameters
        ----------
        covariance : ndarray of shape (draws, group effects, group effects)
            Zero for an effect whose prior is not normal: new groups then keep the sampler's own
            draws from that prior. So does a level whose rows bear on a correlated effect.
        """
        empty = [unseen_levels(g.codes, g.levels, problem.counts, g.values) for g in problem.groups]
        unseen = [
            np.all([own & ties.any(), *(empty[j] for j in np.flatnonzero(ties))], axis=0)
            for ties, own in zip(covariance[0], empty, strict=True)
        ]
        effects = (own * ~new for own, new in zip(coefficients.effects, unseen, strict=True))
        learnt = learn_errors(problem, weighting, coefficients, sigma)
        zeroed = replace(coefficients, effects=(*effects,))
        return cls(zeroed, Unseen(unseen, covariance), weighting.law, learnt)

    def log_density(self, held: Problem, sigma: Floats) -> Floats:
        """Return the predictive log-density of other rows, as (draws, rows)."""
        rows, geometry = held.rows, self.law.geometry
        leverage = geometry.distance(rows.predictors)
        weights = self.law.at(leverage) / self.law.relative.at(rows.predictors)
        predictive = Predictive(
            self.coefficients.at(rows), sigma, weights, self.learnt
        ).with_far_rows(rows, self.coefficients, geometry, leverage)
        return log_density_in_new_groups(predictive, rows, held.observed, self.unseen)
