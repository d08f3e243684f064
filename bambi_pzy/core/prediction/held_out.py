"""A fit to some rows, as it scores the others."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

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
    unseen: tuple[Unseen | None, ...]
    law: PredictiveLaw
    learnt: Learnt | None

    @classmethod
    def of(
        cls,
        problem: Problem,
        weighting: RobustAnalysis,
        coefficients: Coefficients,
        sigma: Floats,
        group_sds: Sequence[Floats | None],
    ) -> Self:
        """Learn the errors anew. The other arguments are those of ``learn_errors``.

        Parameters
        ----------
        group_sds : sequence of ndarray of shape (draws,) or None
            For each group effect. None if its prior is not normal: new groups then keep the
            sampler's own draws from that prior.
        """
        effects, unseen = [], []
        for group, own, sd in zip(problem.groups, coefficients.effects, group_sds, strict=True):
            levels = unseen_levels(group.codes, own.shape[1], problem.counts, group.values)
            effects.append(own if sd is None else own * ~levels)
            unseen.append(None if sd is None else Unseen(levels, sd))
        learnt = learn_errors(problem, weighting, coefficients, sigma)
        return cls(replace(coefficients, effects=(*effects,)), (*unseen,), weighting.law, learnt)

    def log_density(self, held: Problem, sigma: Floats) -> Floats:
        """Return the predictive log-density of other rows, as (draws, rows)."""
        rows, geometry = held.rows, self.law.geometry
        leverage = geometry.distance(rows.predictors)
        weights = self.law.at(leverage) / self.law.relative.at(rows.predictors)
        predictive = Predictive(
            self.coefficients.at(rows), sigma, weights, self.learnt
        ).with_far_rows(rows, self.coefficients, geometry, leverage)
        return log_density_in_new_groups(predictive, rows, held.observed, self.unseen)
