"""Our sampler for Laplace noise, on a Bambi model."""

from copy import deepcopy
from dataclasses import dataclass, replace
from time import perf_counter
from typing import Any, Self

import numpy as np
import xarray as xr
from bambi import Model

from bambi_pzy._bambi.design.advice import collinear
from bambi_pzy._bambi.design.design import centring_of, design_of
from bambi_pzy._bambi.design.support import Feature, UnsupportedError, require_only
from bambi_pzy._bambi.inference.options import Options
from bambi_pzy._bambi.inference.priors import coefficient_priors, sigma_prior
from bambi_pzy._bambi.inference.tree import check_convergence, to_tree
from bambi_pzy.core.arrays import Floats
from bambi_pzy.core.centring import Centring
from bambi_pzy.core.likelihood import Likelihood
from bambi_pzy.core.sampling.priors import FORM, Prior, Shape
from bambi_pzy.core.sampling.sampler import Draws, sample, weighted_regression
from bambi_pzy.core.weighting.problem import Problem
from bambi_pzy.core.weighting.result import Weighting
from bambi_pzy.progress import progress


@dataclass(frozen=True)
class LaplaceSampler:
    """A model's priors, ready to be sampled with its own rows or with some of them."""

    priors: Floats
    sigma_prior: Prior
    centring: Centring
    options: Options

    @classmethod
    def of(cls, model: Model, arguments: dict[str, Any]) -> Self:
        """Prepare to sample, or raise ``UnsupportedError``."""
        require_only(model, [Feature.COUNTS])
        if design_of(model).likelihood.noise.degree != 1:
            raise UnsupportedError("its noise is normal")
        priors = coefficient_priors(model)
        flat = priors[:, FORM] == Shape.FLAT
        if flat.any() and flat[collinear(model, design_of(model))].any():
            raise UnsupportedError("collinear columns have flat priors")
        return cls(priors, sigma_prior(model), centring_of(model), Options.of(arguments))

    def run(
        self,
        problem: Problem,
        weighting: Weighting,
        likelihood: Likelihood,
        rng: np.random.Generator,
    ) -> Draws:
        """Return draws, with the intercept moved to where the predictors are zero."""
        options, centring, loss = self.options, self.centring, likelihood.loss(problem.y)
        shown = bool(options.progressbar) and not options.quiet
        with progress("Sampling", enabled=shown) as report:
            regression = weighted_regression(
                problem.predictors[:, loss.rows],
                loss.y,
                loss.weights,
                count=loss.total_count,
                centring=centring,
                start=centring.start(problem.predictors, problem.y, weighting.pilot.slopes),
                priors=self.priors,
                sigma_prior=self.sigma_prior,
                subsample=weighting.subsample,
            )
            draws = sample(
                regression,
                rng,
                draws=options.draws,
                tune=options.tune,
                chains=options.chains,
                cores=options.cores,
                target_accept=float(options.target_accept),
                report=report,
            )
        return replace(draws, coefficients=centring.to_zero(draws.coefficients))

    def fit(self, model: Model) -> xr.DataTree:
        """Sample the model, and check the chains as PyMC does."""
        design, options, began = design_of(model), self.options, perf_counter()
        rng = np.random.default_rng(deepcopy(options.random_seed))
        draws = self.run(design.problem, design.weighting, design.likelihood, rng)
        idata = to_tree(model, draws, tune=options.tune, seconds=perf_counter() - began)
        if options.compute_convergence_checks and not options.quiet:
            check_convergence(idata)
        return idata
