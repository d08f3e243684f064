"""Refits without some rows, in the form that ArviZ's cross-validation drives."""

from collections.abc import Callable
from typing import Any

import numpy as np
import xarray as xr
from arviz_stats import SamplingWrapper
from bambi import Model
from bambi.utils import get_aliased_name

from bambi_pzy._bambi.design import design_of
from bambi_pzy._bambi.family import PZY
from bambi_pzy._bambi.fast import FastSampler
from bambi_pzy._bambi.fitting import choose_sampler
from bambi_pzy._bambi.rebuild import remake, training_table, with_fixed_levels
from bambi_pzy.core.arrays import Floats, Integers
from bambi_pzy.core.density import Response
from bambi_pzy.core.weighting.weights import compute_weights


class Refits(SamplingWrapper):
    """Fits a model without each fold, with fresh weights, and scores the fold.

    ``report`` is told the share of the rows that have been scored.
    """

    def __init__(
        self, model: Model, arguments: dict[str, Any], report: Callable[[float], None]
    ) -> None:
        super().__init__(model, sample_kwargs={**arguments, "progressbar": False})
        self.rng = np.random.default_rng(self.sample_kwargs.pop("random_seed", None))
        self.table = with_fixed_levels(model, training_table(model))
        self.sampler = None
        if isinstance(model.family, PZY):
            # The fast sampler starts at the mode. With more rows each score varies less between
            # draws, so fewer draws give the total the same precision.
            draws = int(np.clip(250_000 // len(self.table), 500, 4000))
            defaults = {"chains": 1, "draws": draws, "tune": draws // 4}
            self.sampler = choose_sampler(model, defaults | self.sample_kwargs)
        self.report, self.scored = report, 0

    def sel_observations(self, idx: Integers) -> tuple[Integers, Integers]:
        """Return the positions of the rows to fit and of those to score."""
        return np.delete(np.arange(len(self.table)), idx), np.asarray(idx)

    def sample(self, modified_observed_data: Integers) -> Callable[[Integers], Floats]:
        """Fit some rows, and return a function that scores others as (draws, rows)."""
        if self.sampler:
            return self._fit_arrays(self.sampler, modified_observed_data)
        return self._fit_model(modified_observed_data)

    def get_inference_data(self, fitted_model: Any) -> Any:
        """Pass the scoring function on."""
        return fitted_model

    def log_likelihood__i(self, excluded_obs: Integers, idata__i: Any) -> xr.DataArray:
        """Score the rows that were left out."""
        self.scored += len(excluded_obs)
        self.report(self.scored / len(self.table))
        return xr.DataArray(idata__i(excluded_obs), dims=("draw", "__obs__"))

    def _fit_arrays(self, sampler: FastSampler, rows: Integers) -> Callable[[Integers], Floats]:
        design = design_of(self.model)
        whole = design.problem
        problem = whole.take(rows)
        weights = compute_weights(problem, design.weighting.settings)
        draws = sampler.run(problem, weights, self.rng)
        coefficients = draws.coefficients.reshape(draws.sigma.size, -1)

        def score(held: Integers) -> Floats:
            predictors = whole.predictors[:, held]
            mu = coefficients @ np.vstack([np.ones((int(whole.intercept), len(held))), predictors])
            scale = draws.sigma.reshape(-1, 1), weights.law.weights(predictors)
            return Response(whole.y[held]).log_likelihood(mu, *scale)

        return score

    def _fit_model(self, rows: Integers) -> Callable[[Integers], Floats]:
        model = remake(self.model, self.table.iloc[rows], self.model.family)
        idata = model.fit(random_seed=int(self.rng.integers(2**30)), **self.sample_kwargs)

        def score(held: Integers) -> Floats:
            model.compute_log_likelihood(idata, data=self.table.iloc[held])
            values = idata["log_likelihood"][get_aliased_name(model.response_term)]
            return values.to_numpy().reshape(-1, len(held))

        return score
