"""What a fit keeps of its weights, so that a saved fit stands on its own."""

import numpy as np
import xarray as xr
from bambi import Model

from bambi_pzy._bambi.design import design_of
from bambi_pzy.core.arrays import Floats

FORMAT = 1
CALIBRATED = "pzy_calibrated"


def settings(model: Model, route: str) -> dict[str, str | float]:
    """Return the attributes that a PZY posterior carries."""
    weights = design_of(model).weights
    return {
        "inference_method": route,
        "pzy_format": FORMAT,
        "pzy_method": weights.method,
        "pzy_k": weights.k,
        "pzy_cutoff": weights.cutoff,
    }


def weight_variables(model: Model) -> dict[str, tuple[str, Floats]]:
    """Return the variables that a PZY fit carries in its ``constant_data`` group."""
    weights = design_of(model).weights
    return {
        "pzy_weight": ("__obs__", weights.weights.copy()),
        "pzy_predictive_weight": ("__obs__", weights.predictive_weight.copy()),
    }


def refuse_calibrated(idata: xr.DataTree) -> None:
    """Raise a ``ValueError`` if a log-likelihood is asked of adjusted draws."""
    if CALIBRATED in idata["posterior"].attrs:
        raise ValueError(
            "'idata' holds calibrated draws, which are not a posterior, so they have no "
            "log-likelihood. Use the fit that was passed to calibrate()."
        )


def training_weights(model: Model, idata: xr.DataTree) -> tuple[Floats, Floats]:
    """Return the fitted and predictive weights that go with a fit, in the model's row order.

    Where they differ the fit's own win, so that its scores stay as they were when it was saved. A
    fit made with other settings or rows is refused: its sigma goes with other weights.
    """
    design, attrs = design_of(model), idata["posterior"].attrs
    own = design.weights
    saved = attrs.get("pzy_k", own.k), attrs.get("pzy_method", own.method)
    if saved != (own.k, own.method):
        raise ValueError(
            f"'idata' was fitted with k={saved[0]:g} and method='{saved[1]}', but the model has "
            f"k={own.k:g} and method='{own.method}'. Make the model with the same settings."
        )
    groups = idata.children
    if "pzy_weight" not in groups.get("constant_data", ()) or "observed_data" not in groups:
        return own.weights, own.predictive_weight

    y = next(iter(groups["observed_data"].data_vars.values())).to_numpy()
    if not _same(np.sort(y), np.sort(design.response.y), design.weighting.pilot.scale):
        raise ValueError(
            f"'idata' was fitted to other values of '{design.problem.response}' than the model "
            "holds. Make the model from the training rows, and pass new rows as data=."
        )
    stored = groups["constant_data"].to_dataset()
    weights, predictive = stored["pzy_weight"].values, stored["pzy_predictive_weight"].values
    unchanged = _same(np.sort(weights), np.sort(own.weights), 1)
    if unchanged or not _same(y, design.response.y, design.weighting.pilot.scale):
        return own.weights, own.predictive_weight  # the model's rows may be in another order
    return weights, predictive


def _same(first: Floats, second: Floats, unit: float) -> bool:
    return first.shape == second.shape and np.allclose(first, second, 1e-14, 1e-4 * unit)
