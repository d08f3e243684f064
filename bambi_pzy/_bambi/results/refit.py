"""Refits with other settings, or without some rows as ArviZ's cross-validation asks."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr
from arviz_stats import SamplingWrapper
from bambi import Model
from bambi.utils import get_aliased_name

from bambi_pzy._bambi.compat import duplicate
from bambi_pzy._bambi.design.design import Design, design_of, is_pzy, weigh
from bambi_pzy._bambi.design.roles import Roles
from bambi_pzy._bambi.design.table import complete_rows
from bambi_pzy._bambi.inference.route import choose_sampler
from bambi_pzy._bambi.inference.sampler import Sampler, is_improper
from bambi_pzy._bambi.results.doubts import doubtful_terms, find_doubts
from bambi_pzy._bambi.results.draws import parameter_draws
from bambi_pzy._bambi.results.new_groups import log_density_in_new_groups, redrawn, unseen_levels
from bambi_pzy._bambi.results.prediction import with_parameters
from bambi_pzy.core.arrays import Floats, Integers
from bambi_pzy.core.doubt import DoubtfulTerm, as_noise, doubt_of, widened
from bambi_pzy.core.likelihood import Likelihood
from bambi_pzy.core.response import Response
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

    def _fold(self, rows: Integers) -> Design:
        """Return the design with the problem, weights and likelihood of some rows."""
        design = design_of(self.model)
        problem = design.problem.take(rows)
        weighting, fold = weigh(problem, design.response.take(rows), design.weighting.settings)
        return replace(design, problem=problem, weighting=weighting, likelihood=fold)

    def _fit_arrays(self, sampler: Sampler, rows: Integers) -> Callable[[Integers], Floats]:
        whole, fold = design_of(self.model).problem, self._fold(rows)
        if is_improper(fold, sampler.priors):
            raise ValueError(
                "'folds' leaves out every row that bears on a coefficient with a flat prior, so "
                "those rows have no prediction. Use other folds, or a proper prior."
            )
        draws = sampler.run(fold, self.rng)
        count = draws.sigma.size
        coefficients = sampler.centring.to_centre(draws.coefficients.reshape(count, -1))

        def score(held: Integers) -> Floats:
            new, counts = whole.take(held), fold.problem.counts
            mu = coefficients @ sampler.centring.columns(new.predictors[: new.common])
            # The variance of new groups' effects, as far as it is clear and as far as it is not.
            (clear, unclear), doubtful = np.zeros((2, *mu.shape)), []
            for group, fitted, effects, sd in zip(
                new.groups, fold.problem.groups, draws.effects, draws.group_sds, strict=True
            ):
                effects = effects.reshape(count, -1)
                unseen = unseen_levels(fitted.codes, effects.shape[1], counts, fitted.values)
                is_new, doubt = unseen[group.codes], doubt_of(effects, ~unseen)
                mu += effects[:, group.codes] * (group.values * ~is_new)
                variance = (sd.reshape(count, 1) * (group.values * is_new)) ** 2
                clear += (1 - doubt) * variance
                unclear += doubt * variance
                doubtful += [DoubtfulTerm.of(group.codes, effects, doubt)] if doubt else []
            weights = fold.weighting.law.weights(new.predictors)
            sigma = widened(draws.sigma.reshape(-1, 1), weights, unclear)
            likelihood = Likelihood.of_new_rows(Response(new.y, counts=new.counts), weights)
            parameters = as_noise(mu, sigma, weights, doubtful)
            return log_density_in_new_groups(likelihood, *parameters, clear)

        return score

    def _fit_graph(self, rows: Integers) -> Callable[[Integers], Floats]:
        """Fit a twin with every row in its graph, so that no level, knot or centre changes."""
        model = duplicate(self.model)
        if is_pzy(model):
            design = design_of(model)
            model.pzy_design = replace(design, likelihood=_embedded(self._fold(rows), design, rows))
        model.build()
        _observe_only(model.backend.model, rows)
        idata = model.fit(random_seed=int(self.rng.integers(2**30)), **self.sample_kwargs)

        def score(held: Integers) -> Floats:
            fits = redrawn(model, idata, rows, self.rng)
            return np.vstack([_predictive_score(model, fit, rows, held) for fit in fits])

        return score


def _embedded(fold: Design, whole: Design, rows: Integers) -> Likelihood:
    """Return a likelihood of all rows that is the fold's on ``rows``, with its predictive law."""
    own, predictive = fold.likelihood, fold.weighting.law.weights(whole.problem.predictors)
    weights, jitter = predictive.copy(), None
    weights[rows] = own.weights
    if own.jitter is not None:
        jitter = np.zeros((len(own.jitter), len(weights)))
        jitter[:, rows] = own.jitter
    return replace(
        own, response=whole.response, weights=weights, predictive_weights=predictive, jitter=jitter
    )


def _predictive_score(model: Model, idata: xr.DataTree, fitted: Integers, rows: Integers) -> Floats:
    """Return the log predictive density of some rows under a fit to others, as (draws, rows)."""
    if is_pzy(model):
        posterior = with_parameters(model, idata)
        mu, sigma = (parameter_draws(model, posterior, name) for name in ("mu", "sigma"))
        doubtful = doubtful_terms(model, posterior, find_doubts(model, posterior, fitted))
        return design_of(model).likelihood.held_out_log_density(rows, mu, sigma, doubtful)
    model.compute_log_likelihood(idata)
    values = idata["log_likelihood"][get_aliased_name(model.response_term)]
    return values.isel(__obs__=rows).to_numpy().reshape(-1, len(rows))


def _observe_only(graph: pm.Model, rows: Integers) -> None:
    """Replace a graph's likelihood by that of some of its rows."""
    observed = graph.observed_RVs.pop()
    with graph:
        pm.Potential("__fold__", pm.logp(observed, graph.rvs_to_values[observed])[rows])


def column_of_fitted_rows(model: Model, name: str) -> pd.Series:
    """Return a column of any model's table, less the rows that ``dropna`` took out."""
    if is_pzy(model):
        return design_of(model).table.rows[name]
    roles = Roles.of(model.formula.get_all_formulas())
    return model.data[name].iloc[complete_rows(model.data, roles, dropna=True)]


def with_settings(model: Model, settings: Settings) -> Model:
    """Return a twin of a PZY model, with the same priors and the weights of other settings."""
    twin = duplicate(model)
    twin.pzy_design = design_of(model).reweighted(settings)
    return twin
