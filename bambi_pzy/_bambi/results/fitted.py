"""What a PZY fit says about each row, without an array of all draws by all rows."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
import xarray as xr
from bambi import Model

from bambi_pzy._bambi.design.design import design_of
from bambi_pzy._bambi.design.terms import evaluate, offset_terms
from bambi_pzy._bambi.inference.draws import bare_posterior, parameter_draws
from bambi_pzy._bambi.results.prediction import with_parameters
from bambi_pzy._bambi.storage.loading import load
from bambi_pzy.core.likelihood.likelihood import Likelihood
from bambi_pzy.core.likelihood.noise import SIGMA_TO_SD, Errors
from bambi_pzy.core.numerics.arrays import Floats
from bambi_pzy.core.prediction.predictive import law_of
from bambi_pzy.core.weighting.pilot.relative_scale import RelativeScale

MOST_VALUES = 2 * 10**6  # of draws by rows; the more rows, the less a sum over them varies
MOST_DRAWS = 1000  # enough for the second digit of a median


@dataclass(frozen=True)
class Fitted:
    """A PZY model with a fit that is known to be its own.

    Attributes
    ----------
    model : bambi.Model
    idata : xarray.DataTree
    posterior : xarray.Dataset
        Without values for each row.
    likelihood : Likelihood
        The fit's own, which may be older than the model's.
    errors : Errors
        What the fit predicts with.
    relative : RelativeScale
    """

    model: Model
    idata: xr.DataTree
    posterior: xr.Dataset
    likelihood: Likelihood
    errors: Errors
    relative: RelativeScale

    @classmethod
    def of(cls, model: Model, idata: xr.DataTree) -> Self:
        """Check the arguments of a public function."""
        design_of(model)
        if not isinstance(idata, xr.DataTree) or "posterior" not in idata.children:
            raise TypeError(
                f"'idata' must be the result of model.fit(), a DataTree with the group "
                f"'posterior', got {type(idata).__name__} without it."
            )
        record = load(model, idata)
        errors, relative = law_of(record.learnt), record.law.relative
        return cls(model, idata, bare_posterior(idata), record.likelihood, errors, relative)

    def at_mean(self, data: pd.DataFrame | None = None) -> tuple[Floats, Floats]:
        """Return each row's ``mu`` and noise sd at the posterior mean of the parameters.

        Training rows have their group effects and relative scales. The rows of ``data`` have none.
        """
        mean = self.posterior.mean(("chain", "draw")).expand_dims(chain=[0], draw=[0])
        mu, sd = np.broadcast_arrays(*self._evaluate(mean, data))
        return mu[0], sd[0]

    def at_some_draws(self) -> tuple[Floats, Floats]:
        """Return ``mu`` less any offset, and the noise sd, as (draws, rows) for a few draws."""
        n, sizes = len(self.likelihood.weights), self.posterior.sizes
        per_chain = max(min(MOST_VALUES // n, MOST_DRAWS) // sizes["chain"], 1)
        mu, sd = self._evaluate(
            self.posterior.isel(draw=slice(None, None, -(-sizes["draw"] // per_chain))), None
        )
        return mu - evaluate(offset_terms(self.model.parameters["mu"]), n).sum(axis=0), sd

    def _evaluate(self, posterior: xr.Dataset, data: pd.DataFrame | None) -> tuple[Floats, Floats]:
        tree = self.idata.copy()  # shallow; its other groups hold the fit's record
        tree["posterior"] = posterior.assign_attrs(self.posterior.attrs)
        values = with_parameters(self.model, tree, data, include_group_specific=data is None)
        mu, sigma = (parameter_draws(self.model, values, name) for name in ("mu", "sigma"))
        if data is None and len(self.relative):
            sigma = sigma * self.relative.at(design_of(self.model).problem.predictors)
        return mu, SIGMA_TO_SD * sigma
