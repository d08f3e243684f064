"""Our own samplers, for either noise, on a Bambi model."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import partial
from time import perf_counter
from typing import Any, Self

import numpy as np
from bambi import Model

from bambi_pzy._bambi.design.advice import collinear
from bambi_pzy._bambi.design.design import Design, centring_of, design_of
from bambi_pzy._bambi.design.support import Feature, UnsupportedError, require_only
from bambi_pzy._bambi.inference.options import Options
from bambi_pzy._bambi.inference.priors import coefficient_priors, group_sd_priors, sigma_prior
from bambi_pzy._bambi.inference.tree import Groups, check_convergence, to_groups
from bambi_pzy.core.likelihood.likelihood import Loss
from bambi_pzy.core.numerics.arrays import Floats
from bambi_pzy.core.regression.centring import Centring
from bambi_pzy.core.sampling.draws import Draws
from bambi_pzy.core.sampling.factor import factor_regression, sample_factor, suits_gibbs
from bambi_pzy.core.sampling.normal.model import GroupTerm, NormalRegression
from bambi_pzy.core.sampling.normal.sampler import sample_normal
from bambi_pzy.core.sampling.priors import FORM, Prior, Shape
from bambi_pzy.core.sampling.sampler import sample, weighted_regression
from bambi_pzy.core.weighting.problem import Problem
from bambi_pzy.core.weighting.result import RobustAnalysis
from bambi_pzy.progress import progress


def is_improper(design: Design, priors: Floats) -> bool:
    """Say whether a coefficient has a flat prior, and rows that cannot determine it."""
    flat = priors[:, FORM] == Shape.FLAT
    return bool(flat.any() and flat[collinear(design)].any())


@dataclass(frozen=True)
class Sampler:
    """A model's priors, ready to be sampled with its own rows or with some of them.

    ``groups`` has the number of levels and the prior of the sd, for each of the problem's.
    """

    priors: Floats
    sigma_prior: Prior
    groups: tuple[tuple[int, Prior], ...]
    centring: Centring
    options: Options

    @classmethod
    def of(cls, model: Model, arguments: dict[str, Any]) -> Self:
        """Prepare to sample, or raise ``UnsupportedError``."""
        require_only(model, [Feature.COUNTS, Feature.GROUPS])
        if model.built and model.backend.is_edited:
            raise UnsupportedError("its graph has been edited")
        design = design_of(model)
        if design.problem.groups and design.likelihood.noise.degree == 1:
            raise UnsupportedError("it has group-specific terms and Laplace noise")
        priors = coefficient_priors(model)
        if is_improper(design, priors):
            raise UnsupportedError("collinear columns have flat priors")
        groups = tuple(
            (len(term.groups), prior)
            for term in model.parameters["mu"].group_specific_terms.values()
            for prior in group_sd_priors(term)
        )
        return cls(priors, sigma_prior(model), groups, centring_of(model), Options.of(arguments))

    def run(self, design: Design, rng: np.random.Generator) -> Draws:
        """Return draws, with the intercept moved to where the predictors are zero."""
        problem, weighting, likelihood = design.problem, design.weighting, design.likelihood
        options, loss = self.options, likelihood.loss(problem.y)
        shown = bool(options.progressbar) and not options.quiet
        with progress("Sampling", enabled=shown) as report:
            is_laplace = likelihood.noise.degree == 1
            draw = (
                self._laplace(problem, loss, weighting)
                if is_laplace
                else self._normal(problem, loss)
            )
            draws = draw(
                rng,
                draws=options.draws,
                tune=options.tune,
                chains=options.chains,
                cores=options.cores,
                report=report,
            )
        return replace(draws, coefficients=self.centring.to_zero(draws.coefficients))

    def _laplace(
        self, problem: Problem, loss: Loss, weighting: RobustAnalysis
    ) -> Callable[..., Draws]:
        given: dict[str, Any] = {
            "centring": self.centring,
            "start": self.centring.start(problem.predictors, problem.y, weighting.pilot.slopes),
            "priors": self.priors,
            "sigma_prior": self.sigma_prior,
        }
        if suits_gibbs(problem.predictors):
            return partial(sample_factor, factor_regression(problem.predictors, loss, **given))
        regression = weighted_regression(
            problem.predictors[:, loss.rows],
            loss.y,
            loss.weights,
            count=loss.total_count,
            subsample=weighting.subsample if problem.counts is None else None,
            **given,
        )
        return partial(sample, regression, target_accept=float(self.options.target_accept))

    def _normal(self, problem: Problem, loss: Loss) -> Callable[..., Draws]:
        regression = NormalRegression(
            predictors=problem.predictors[: problem.common, loss.rows],
            y=loss.y,
            precision=loss.weights,
            count=loss.total_count,
            centring=self.centring,
            priors=self.priors,
            sigma_prior=self.sigma_prior,
            groups=tuple(
                GroupTerm(group.codes[loss.rows], group.values[loss.rows], levels, prior)
                for group, (levels, prior) in zip(problem.groups, self.groups, strict=True)
            ),
        )
        return partial(sample_normal, regression)

    def fit(self, model: Model) -> Groups:
        """Sample the model, and check the chains as PyMC does."""
        design, options, began = design_of(model), self.options, perf_counter()
        rng = np.random.default_rng(deepcopy(options.random_seed))
        draws = self.run(design, rng)
        groups = to_groups(model, draws, options, seconds=perf_counter() - began)
        if options.compute_convergence_checks and not options.quiet:
            check_convergence(groups)
        return groups
