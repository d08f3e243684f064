"""Which sampler fits a model, and what Bambi is asked for when it is not ours."""

import logging
from typing import Any

from bambi import Model

from bambi_pzy._bambi.design.design import design_of
from bambi_pzy._bambi.design.support import UnsupportedError, check_names
from bambi_pzy._bambi.inference.sampler import Sampler

MOST_DENSE = 55  # coefficients; warm-up is too short to learn a larger matrix
LEAST_TUNE_FOR_DENSE = 500


def choose_sampler(model: Model, arguments: dict[str, Any]) -> Sampler | None:
    """Return our own sampler if ``fit``'s arguments ask for it or leave the choice open."""
    check_names(model)
    route = (arguments.get("inference_method") or "").lower()
    if route not in ("", "pzy"):
        return None
    try:
        return Sampler.of(model, arguments)
    except UnsupportedError as reason:
        if route:
            raise ValueError(
                f"inference_method='pzy' cannot fit this model: {reason}. Leave the argument out "
                "to use NUTS."
            ) from None
        logging.getLogger("bambi").info("Using NUTS rather than the PZY sampler: %s.", reason)
        return None


def bambi_arguments(model: Model, arguments: dict[str, Any]) -> dict[str, Any]:
    """Return the arguments for Bambi's own ``fit``. As with ours, None asks for the default."""
    given = {name: value for name, value in arguments.items() if value is not None}
    route = str(given.get("method", given.get("inference_method", "pymc"))).lower()
    # Group effects trade off against the common ones, which a dense mass matrix can follow.
    groups = sum(term.shape[1] for term in model.parameters["mu"].group_specific_terms.values())
    is_small = 0 < groups <= MOST_DENSE - design_of(model).problem.common
    if route == "pymc" and is_small and given.get("tune", 1000) >= LEAST_TUNE_FOR_DENSE:
        given.setdefault("init", "jitter+adapt_full")
    return given
