"""Refits with other settings, or without some rows as ArviZ's cross-validation asks."""

from collections.abc import Callable
from dataclasses import replace
from inspect import signature
from typing import Any

import numpy as np
import pymc as pm
import xarray as xr
from arviz_stats import SamplingWrapper
from bambi import Model
from bambi.utils import get_aliased_name

from bambi_pzy._bambi.compat import duplicate
from bambi_pzy._bambi.design.design import Design, design_of, is_pzy, weigh
from bambi_pzy._bambi.inference.draws import coefficients_of
from bambi_pzy._bambi.inference.errors import sigma_draws, typical_sigma
from bambi_pzy._bambi.inference.factors import covariance_draws
from bambi_pzy._bambi.inference.route import choose_sampler
from bambi_pzy._bambi.inference.sampler import Sampler
from bambi_pzy._bambi.results.redraws import redrawn
from bambi_pzy.core.likelihood.likelihood import Likelihood
from bambi_pzy.core.likelihood.linear import Coefficients
from bambi_pzy.core.numerics.arrays import Floats, Integers
from bambi_pzy.core.prediction.held_out import Fold
from bambi_pzy.core.weighting.settings import Settings

# PyMC passes other names on to its step methods, some of which ignore them.
FIT_ARGUMENTS = {
    *(name for call in (Model.fit, pm.sample, pm.NUTS) for name in signature(call).parameters),
    "target_accept",
}


class Refits(SamplingWrapper):
    """Fits a model without each fold, with fresh weights and errors, and scores the fold.

    ``report`` is told the share of the rows that have been scored.
    """

    def __init__(
        self, model: Model, arguments: dict[str, Any], report: Callable[[float], None]
    ) -> None:
        super().__init__(model, sample_kwargs={**arguments, "progressbar": False})
        self.rng = np.random.default_rng(self.sample_kwargs.pop("random_seed", None))
        self.n = len(model.response_term.data)
        self.sampler = None
        if is_pzy(model):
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
        if not is_pzy(self.model):
            return self._fit_other_family(modified_observed_data)
        fold = self._fold(modified_observed_data)
        if self.sampler:
            return self._fit_arrays(self.sampler, fold)
        return self._fit_graph(fold, modified_observed_data)

    def get_inference_data(self, fitted_model: Any) -> Any:
        """Pass the scoring function on."""
        return fitted_model

    def log_likelihood__i(self, excluded_obs: Integers, idata__i: Any) -> xr.DataArray:
        """Score the rows that were left out."""
        self.scored += len(excluded_obs)
        self.report(self.scored / self.n)
        return xr.DataArray(idata__i(excluded_obs), dims=("draw", "__obs__"))

    def _fold(self, rows: Integers) -> Design:
        """Return the design with the problem, weights and likelihood of some rows."""
        design = design_of(self.model)
        problem = design.problem.take(rows)
        weighting, fold = weigh(problem, design.response.take(rows), design.weighting.settings)
        return replace(design, problem=problem, weighting=weighting, likelihood=fold)

    def _fit_arrays(self, sampler: Sampler, fold: Design) -> Callable[[Integers], Floats]:
        if sampler.is_improper(fold):
            raise ValueError(
                "'folds' leaves out every row that bears on a coefficient with a flat prior, so "
                "those rows have no prediction. Use other folds, or a proper prior."
            )
        draws = sampler.run(fold, self.rng)
        parts = draws.coefficients, draws.scale_coefficients, *draws.effects
        common, scale, *effects = (own.reshape(-1, own.shape[-1]) for own in parts)
        log_sigma = Coefficients.of(scale, (), intercept=sampler.scale_centring.intercept)
        fit = Fold.of(
            fold.problem,
            fold.weighting,
            Coefficients.of(common, (*effects,), intercept=fold.problem.intercept),
            np.exp(log_sigma.mean.at(fold.scale_rows)[0]),
            draws.covariance.reshape(len(common), *draws.covariance.shape[2:]),
        )

        def score(held: Integers) -> Floats:
            rows = replace(fold, problem=design_of(self.model).problem.take(held))
            return fit.log_density(rows.problem, np.exp(log_sigma.at(rows.scale_rows)))

        return score

    def _fit_graph(self, fold: Design, rows: Integers) -> Callable[[Integers], Floats]:
        model, design = duplicate(self.model), design_of(self.model)
        model.pzy_design = replace(design, likelihood=_embedded(fold, design, rows))
        posterior, mu = self._fit_twin(model, rows).children["posterior"], model.parameters["mu"]
        sigma, covariance = (
            typical_sigma(model, posterior, rows),
            covariance_draws(model, posterior),
        )
        fit = Fold.of(
            fold.problem, fold.weighting, coefficients_of(mu, posterior), sigma, covariance
        )
        return lambda held: fit.log_density(
            design.problem.take(held), sigma_draws(model, posterior, held)
        )

    def _fit_other_family(self, rows: Integers) -> Callable[[Integers], Floats]:
        model = duplicate(self.model)
        idata, name = self._fit_twin(model, rows), get_aliased_name(model.response_term)

        def score(fit: xr.DataTree, held: Integers) -> Floats:
            model.compute_log_likelihood(fit)
            return fit["log_likelihood"][name].isel(__obs__=held).to_numpy().reshape(-1, len(held))

        return lambda held: np.vstack(
            [score(fit, held) for fit in redrawn(model, idata, rows, self.rng)]
        )

    def _fit_twin(self, twin: Model, rows: Integers) -> xr.DataTree:
        """Fit some rows with every row in the graph, so that no level, knot or centre changes."""
        twin.build()
        _observe_only(twin.backend.model, rows)
        return twin.fit(random_seed=int(self.rng.integers(2**30)), **self.sample_kwargs)


def _embedded(fold: Design, whole: Design, rows: Integers) -> Likelihood:
    """Return a likelihood of all rows that is the fold's on ``rows``, with its predictive law."""
    own, predictive = fold.likelihood, fold.weighting.law.weights(whole.problem.predictors)
    weights, jitter = predictive.copy(), None
    weights[rows] = own.weights
    if own.jitter is not None:
        jitter = np.zeros((len(own.jitter), len(weights)))
        jitter[:, rows] = own.jitter
    return replace(
        own,
        response=whole.response,
        weights=weights,
        predictive_weights=predictive,
        jitter=jitter,
        scale=fold.weighting.law.relative.at(whole.problem.predictors),
    )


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
