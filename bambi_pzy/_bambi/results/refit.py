"""Refits with other settings, or without some rows as ArviZ's cross-validation asks."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pymc as pm
import xarray as xr
from arviz_stats import SamplingWrapper
from bambi import Model
from bambi.utils import get_aliased_name

from bambi_pzy._bambi.compat import duplicate
from bambi_pzy._bambi.design.design import design_of, is_pzy, weigh
from bambi_pzy._bambi.inference.route import choose_sampler
from bambi_pzy._bambi.inference.sampler import Sampler
from bambi_pzy.core.arrays import Floats, Integers
from bambi_pzy.core.likelihood import Likelihood
from bambi_pzy.core.response import Response
from bambi_pzy.core.weighting.problem import Problem
from bambi_pzy.core.weighting.result import Weighting
from bambi_pzy.core.weighting.settings import Settings


class Refits(SamplingWrapper):
    """Fits a model without each fold, with fresh weights, and scores the fold.

    ``report`` is told the share of the rows that have been scored.
    """

    def __init__(
        self, model: Model, arguments: dict[str, Any], report: Callable[[float], None]
    ) -> None:
        super().__init__(model, sample_kwargs={**arguments, "progressbar": False})
        self.rng = np.random.default_rng(self.sample_kwargs.pop("random_seed", None))
        self.n = len(model.response_term.data)
        self.sampler = None
        if is_pzy(model) and not design_of(model).problem.groups:
            # Our sampler starts at the mode. With more rows each score varies less between
            # draws, so fewer draws give the total the same precision.
            draws = int(np.clip(250_000 // self.n, 500, 4000))
            defaults = {"chains": 1, "draws": draws, "tune": draws // 4}
            self.sampler = choose_sampler(model, defaults | self.sample_kwargs)
        self.report, self.scored = report, 0

    def sel_observations(self, idx: Integers) -> tuple[Integers, Integers]:
        """Return the positions of the rows to fit and of those to score."""
        return np.delete(np.arange(self.n), idx), np.asarray(idx)

    def sample(self, modified_observed_data: Integers) -> Callable[[Integers], Floats]:
        """Fit some rows, and return a function that scores others as (draws, rows)."""
        if self.sampler:
            return self._fit_arrays(self.sampler, modified_observed_data)
        return self._fit_graph(modified_observed_data)

    def get_inference_data(self, fitted_model: Any) -> Any:
        """Pass the scoring function on."""
        return fitted_model

    def log_likelihood__i(self, excluded_obs: Integers, idata__i: Any) -> xr.DataArray:
        """Score the rows that were left out."""
        self.scored += len(excluded_obs)
        self.report(self.scored / self.n)
        return xr.DataArray(idata__i(excluded_obs), dims=("draw", "__obs__"))

    def _weigh(self, rows: Integers) -> tuple[Problem, Weighting, Likelihood]:
        design = design_of(self.model)
        problem = design.problem.take(rows)
        return problem, *weigh(problem, design.response.take(rows), design.weighting.settings)

    def _fit_arrays(self, sampler: Sampler, rows: Integers) -> Callable[[Integers], Floats]:
        whole = design_of(self.model).problem
        problem, weighting, likelihood = self._weigh(rows)
        draws = sampler.run(problem, weighting, likelihood, self.rng)
        coefficients = sampler.centring.to_centre(draws.coefficients.reshape(draws.sigma.size, -1))

        def score(held: Integers) -> Floats:
            predictors = whole.predictors[:, held]
            mu = coefficients @ sampler.centring.columns(predictors)
            new = Likelihood.of_new_rows(Response(whole.y[held]), weighting.law.weights(predictors))
            return new.log_density(mu, draws.sigma.reshape(-1, 1))

        return score

    def _fit_graph(self, rows: Integers) -> Callable[[Integers], Floats]:
        """Fit a twin with every row in its graph, so that no level, knot or centre changes."""
        model = duplicate(self.model)
        if is_pzy(model):
            design, (_, weighting, fold) = design_of(model), self._weigh(rows)
            # The rows left out have one weight for both purposes, so their score is the predictive.
            predictive = weighting.law.weights(design.problem.predictors)
            weights = predictive.copy()
            weights[rows] = fold.weights
            likelihood = replace(design.likelihood, weights=weights, predictive_weights=predictive)
            model.pzy_design = replace(design, likelihood=likelihood)
        model.build()
        _observe_only(model.backend.model, rows)
        idata = model.fit(random_seed=int(self.rng.integers(2**30)), **self.sample_kwargs)

        def score(held: Integers) -> Floats:
            model.compute_log_likelihood(idata)
            values = idata["log_likelihood"][get_aliased_name(model.response_term)]
            return values.isel(__obs__=held).to_numpy().reshape(-1, len(held))

        return score


def _observe_only(graph: pm.Model, rows: Integers) -> None:
    """Replace a graph's likelihood by that of some of its rows."""
    observed = graph.observed_RVs.pop()
    with graph:
        pm.Potential("__fold__", pm.logp(observed, graph.rvs_to_values[observed])[rows])


def with_settings(model: Model, settings: Settings) -> Model:
    """Return a twin of a PZY model, with the same priors and the weights of other settings."""
    twin = duplicate(model)
    twin.pzy_design = design_of(model).reweighted(settings)
    return twin
