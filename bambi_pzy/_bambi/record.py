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

    The fit's own come first, so that its scores stay as they were when it was saved. A fit made
    with other settings or rows is refused: its sigma goes with other weights.
    """
    design, attrs = design_of(model), idata["posterior"].attrs
    own = design.weights
    saved = attrs.get("pzy_k", own.k), attrs.get("pzy_method", own.method)
    if saved != (own.k, own.method):
        raise ValueError(
            f"'idata' was fitted with k={saved[0]:g} and method='{saved[1]}', but the model has "
            f"k={own.k:g} and method='{own.method}'. Make the model with the same settings."
        )
    if (
        "pzy_weight" in idata.children.get("constant_data", ())
        and "observed_data" in idata.children
    ):
        y = next(iter(idata["observed_data"].data_vars.values())).to_numpy()
        if not _same(np.sort(y), np.sort(design.response.y)):
            raise ValueError(
                f"'idata' was fitted to other values of '{design.problem.response}' than the "
                "model holds. Make the model from the training rows, and pass new rows as data=."
            )
        if _same(y, design.response.y):
            stored = idata["constant_data"]
            return stored["pzy_weight"].to_numpy(), stored["pzy_predictive_weight"].to_numpy()
    return own.weights, own.predictive_weight


def _same(first: Floats, second: Floats) -> bool:
    return first.shape == second.shape and np.allclose(first, second, rtol=1e-6, atol=0)
