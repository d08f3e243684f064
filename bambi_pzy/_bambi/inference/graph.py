"""The PyMC graph: Bambi's own, centred robustly and scaled for NUTS."""

import warnings
from copy import copy
from typing import Any, Never

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from bambi import Model
from bambi.backend import PyMCModel
from bambi.backend.model_components import ConstantComponent, DistributionalComponent
from bambi.backend.terms import CommonTerm, ResponseTerm

from bambi_pzy._bambi.design.design import centring_of, design_of
from bambi_pzy._bambi.design.support import check_names
from bambi_pzy._bambi.design.terms import evaluate, slope_terms
from bambi_pzy._bambi.inference.factor_graph import FREE, build_factor
from bambi_pzy._bambi.inference.factors import normal_factors
from bambi_pzy._bambi.inference.placement import place_variables
from bambi_pzy.core.likelihood.likelihood import Likelihood
from bambi_pzy.core.numerics.arrays import Floats

NO_BOUND = 1e70  # beyond any value that a model accepts; PyMC's gradient at infinity is NaN

UNFAIR_SCORES = (
    "The graph of a 'pzy' model cannot score rows: each has a weight that has seen its response, "
    "which overstates elpd. Call az.loo or az.loo_subsample without model=, "
    "model.compute_log_likelihood for the scores, or bambi_pzy.refit_loo to refit."
)


class _Graph(pm.Model):
    """A PyMC model that refuses the calls with which other tools begin to score its rows."""

    def logp(self, vars: Any = None, jacobian: bool = True, sum: bool = True) -> Any:
        # Samplers sum, and PyMC's checks ask for all variables at once, or for one outside a list.
        if not sum and vars == self.observed_RVs:
            raise NotImplementedError(UNFAIR_SCORES)
        return super().logp(vars, jacobian, sum)

    def __copy__(self) -> Never:
        raise NotImplementedError(
            "kulprit cannot project a 'pzy' model: it would score submodels with weights that have "
            "seen the response, which overstates elpd. Compare formulas with az.compare instead. "
            "To copy the graph for another purpose, call its method copy()."
        )


class Backend(PyMCModel):
    """Bambi's backend, with the graph built at first use: our sampler has no need of it."""

    def __init__(self, spec: Model, likelihood: Likelihood) -> None:
        super().__init__()
        self.spec, self.likelihood = spec, likelihood
        self.start: dict[str, Floats] = {}
        self._names: set[str] = set()

    @property
    def is_edited(self) -> bool:
        """Whether a variable, potential or deterministic was added to the graph once built."""
        return self._graph is not None and set(self._graph.named_vars) != self._names

    @property
    def model(self) -> pm.Model:
        """The PyMC model."""
        if self._graph is None:
            self.build(self.spec)
        return self._graph

    @model.setter
    def model(self, graph: pm.Model | None) -> None:
        self._graph = graph

    def build(self, spec: Model) -> None:
        """Build the graph."""
        check_names(spec)
        graph = self.model = _Graph()
        self.components = {
            **{name: ConstantComponent(c) for name, c in spec.marginal_parameters.items()},
            **{name: _Centred(c) for name, c in spec.conditional_parameters.items()},
        }
        with graph:
            for component in self.components.values():
                component.build(self, spec)
            _Response(spec, self.likelihood).build(self, spec)
            self.build_potentials(spec)
        self.start, self._names = place_variables(graph, spec), set(graph.named_vars)

    def run(self, **arguments: Any) -> Any:
        """Sample the graph, from the pilot. Bambi's own ``fit`` ends here."""
        route = arguments["inference_method"].lower()
        if route == "laplace" and self.likelihood.noise.has_kink:
            raise ValueError(
                "inference_method='laplace' cannot fit this model: it needs the curvature of the "
                f"likelihood, and {self.likelihood.noise} has none. Leave the argument out."
            )
        if self._graph is None:
            self.build(self.spec)
        key = "start" if route == "vi" else "initvals"
        if isinstance(given := arguments.get(key) or {}, dict):
            arguments[key] = self.start | given
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "QuadPotentialFullAdapt is an experimental feature")
            return self.spec.run_sampler(super().run, route, arguments)

    def _clean_results(self, idata: Any, *args: Any, **kwargs: Any) -> Any:
        posterior = idata["posterior"].to_dataset()
        idata["posterior"] = posterior.drop_vars(name for name in posterior if name.endswith(FREE))
        return super()._clean_results(idata, *args, **kwargs)


class _Centred(DistributionalComponent):
    """A linear predictor centred at a robust point, where Bambi's is centred at the mean."""

    def build_common_terms(self, pymc_backend: PyMCModel, bmb_model: Model) -> None:
        coefficients = []
        for term in map(CommonTerm, self.component.common_terms.values()):
            pymc_backend.model.add_coords(term.coords)
            coefficients.append(term.build(bmb_model))
        if coefficients:
            centring = centring_of(bmb_model, self.component.name)
            predictors = evaluate(slope_terms(self.component), bmb_model.response_term.shape[0])
            limits = design_of(bmb_model).weighting.scale_limits
            if limits and self.component.name == "sigma":
                predictors = limits.apply(predictors)
            X = centring.columns(predictors)[int(centring.intercept) :].T
            self.output += pt.dot(np.ascontiguousarray(X), pt.concatenate(coefficients))
            # Bambi moves the intercept to and fro by the column means of this matrix.
            self.design_matrix_without_intercept = centring.centre[None]

    def build_group_specific_terms(self, pymc_backend: PyMCModel, bmb_model: Model) -> None:
        weights, built = pymc_backend.likelihood.tempered_factors, []
        for factor in normal_factors(bmb_model) if self.component.name == "mu" else ():
            if factor.is_correlated or factor.name in weights:
                own = weights.get(factor.name, np.ones(len(factor.terms[0].groups)))
                self.output += build_factor(bmb_model, factor, own)
                built += factor.terms

        # Bambi builds the rest. It would broadcast one effect a row against a one-column x:z.
        rest, terms = DistributionalComponent(copy(self.component)), self.component.terms
        rest.component.terms = {name: term for name, term in terms.items() if term not in built}
        for term in rest.component.group_specific_terms.values():
            if len(term.coords) == 1:
                term.term.expr.data = term.predictor.reshape(-1)
        rest.build_group_specific_terms(pymc_backend, bmb_model)
        self.output += rest.output


class _Response(ResponseTerm):
    """The observed variable, with the distribution and the weights of a likelihood."""

    def __init__(self, spec: Model, likelihood: Likelihood) -> None:
        family = copy(spec.family)
        family.likelihood = copy(family.likelihood)
        family.likelihood.dist = getattr(pm, likelihood.noise.name)
        super().__init__(spec.response_term, family)
        self.likelihood = likelihood

    def build_distribution(self, kwargs: dict[str, Any], pymc_backend: PyMCModel) -> Any:
        likelihood, parameters = self.likelihood, (kwargs.pop("mu"), kwargs.pop("sigma"))
        if likelihood.power is None:
            return super().build_distribution(kwargs | self._arguments(*parameters), pymc_backend)

        def logp(value: Any, mu: Any, sigma: Any) -> Any:
            pieces = self._log_density(value + likelihood.shifts, mu, sigma)
            return likelihood.exponents * pieces.mean(axis=0)

        return pm.CustomDist(
            self.name,
            *parameters,
            dist=self._rows,
            logp=logp,
            class_name=f"Adjusted{likelihood.noise.name}",
            observed=likelihood.response.y,
            dims=kwargs["dims"],
        )

    def _log_density(self, y: Any, mu: Any, sigma: Any) -> Any:
        likelihood, side = self.likelihood, self.likelihood.response.censoring
        if side is None or not likelihood.noise.has_kink:
            return pm.logp(self._rows(mu, sigma), y)
        # An outlier can lie over 700 scales out, where the gradient of PyMC's Laplace tails is NaN.
        scale = sigma / likelihood.scale_weights
        error = side * (y - mu) / scale
        tail = pt.log1p(-pt.exp(pt.minimum(error, 0)) / 2) - pt.maximum(error, 0)
        return pt.where(side == 0, pm.logp(pm.Laplace.dist(mu, scale), y), tail)

    def _arguments(self, mu: Any, sigma: Any) -> dict[str, Any]:
        likelihood = self.likelihood
        scale = sigma / likelihood.scale_weights
        return likelihood.noise.graph_arguments(likelihood.response, mu, scale)

    def _rows(self, mu: Any, sigma: Any, size: Any = None) -> Any:
        """Return the distribution of the rows before it is raised to their exponents."""
        response = self.likelihood.response
        rows = self.family.likelihood.dist.dist(**self._arguments(mu, sigma), size=size)
        if (side := response.censoring) is not None:
            bounds = (np.where(side == end, response.y, end * np.inf) for end in (-1, 1))
            return pm.Censored.dist(rows, *bounds, size=size)
        if response.lower is not None and response.upper is not None:
            ends = np.clip([response.lower, response.upper], -NO_BOUND, NO_BOUND)
            return pm.Truncated.dist(rows, *ends, size=size)
        return rows
