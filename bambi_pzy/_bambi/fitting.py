"""``Model.fit`` for the family: choose the sampler, and finish the fit the same way for each."""

import inspect
import logging
import warnings
from collections.abc import Callable
from typing import Any

import xarray as xr
from bambi import Model
from bambi.utils import get_aliased_name

from bambi_pzy._bambi import record
from bambi_pzy._bambi.design import design_of
from bambi_pzy._bambi.eligibility import IneligibleError
from bambi_pzy._bambi.fast import FastSampler
from bambi_pzy._bambi.prediction import require_memory

MOST_DENSE = 55  # coefficients; warm-up is too short to learn a larger matrix
_SIGNATURE = inspect.signature(Model.fit)


def fit(original: Callable[..., Any], model: Model, /, *args: Any, **kwargs: Any) -> Any:
    """Fit with the fast sampler if it can, and otherwise as Bambi does."""
    arguments = dict(_SIGNATURE.bind(model, *args, **kwargs).arguments)
    del arguments["self"]
    arguments |= arguments.pop("kwargs", {})
    # PyMC would take the log-likelihood from the graph, which is not the fair one.
    idata_kwargs = dict(arguments.pop("idata_kwargs", None) or {})
    wants_scores = idata_kwargs.pop("log_likelihood", False)
    if idata_kwargs:
        arguments["idata_kwargs"] = idata_kwargs
    wants_parameters = arguments.pop("include_response_params", False)
    if wants_scores or wants_parameters:
        draws = (arguments.get("chains") or 4) * arguments.get("draws", 1000)
        require_memory(model, draws, None, outputs=int(bool(wants_scores)))

    sampler = choose_sampler(model, arguments)
    idata = sampler.fit(model) if sampler else _fit_with_bambi(original, model, arguments)
    if not isinstance(idata, xr.DataTree):
        return idata  # a variational approximation
    if wants_scores:
        posterior = idata["posterior"].to_dataset()
        model.compute_log_likelihood(idata)
        idata["posterior"] = posterior
    if wants_parameters:
        model.predict(idata)
    return idata


def choose_sampler(model: Model, arguments: dict[str, Any]) -> FastSampler | None:
    """Return the fast sampler if ``fit``'s arguments ask for it or leave the choice open."""
    arguments = dict(arguments)
    route = (arguments.pop("inference_method", None) or "").lower()
    if route not in ("", "pzy"):
        return None
    try:
        return FastSampler.of(model, arguments)
    except IneligibleError as reason:
        if route:
            raise ValueError(
                f"inference_method='pzy' cannot fit this model: {reason}. Leave the argument out "
                "to use NUTS."
            ) from None
        logging.getLogger("bambi").info("Using NUTS rather than the PZY sampler: %s.", reason)
        return None


def _fit_with_bambi(original: Callable[..., Any], model: Model, arguments: dict[str, Any]) -> Any:
    route = (arguments.pop("inference_method", None) or "pymc").lower()
    if route != "vi":
        route = arguments.get("method", route)
    if route == "laplace":
        raise ValueError(
            "inference_method='laplace' cannot fit a 'pzy' model: it needs the curvature of the "
            "likelihood, and a Laplace likelihood has none. Leave the argument out."
        )
    if not model.built or not model.backend.components:
        model.build()
    key = "start" if route == "vi" else "initvals"
    if isinstance(given := arguments.get(key) or {}, dict):
        arguments[key] = model.backend.start | given
    # Group effects trade off against the common ones, which a dense mass matrix can follow.
    groups = sum(term.shape[1] for term in model.parameters["mu"].group_specific_terms.values())
    fits = 0 < groups <= MOST_DENSE - design_of(model).problem.common
    if route == "pymc" and fits and arguments.get("tune", 1000) >= 500:
        arguments.setdefault("init", "jitter+adapt_full")
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "QuadPotentialFullAdapt is an experimental feature")
        result = original(model, inference_method=route, **arguments)
    if isinstance(result, xr.DataTree):
        result["posterior"].attrs.update(record.settings(model, route))
        constants = result.children.get("constant_data", xr.DataTree()).to_dataset()
        rows = result["observed_data"][get_aliased_name(model.response_term)].coords
        result["constant_data"] = constants.assign(record.weight_variables(model)).assign_coords(
            rows
        )
    return result
