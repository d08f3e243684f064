"""Whether a fit is a model's own, and where the model's rows lie in it."""

import json
from collections.abc import Mapping
from dataclasses import fields
from typing import Any

import xarray as xr
from bambi import Model

from bambi_pzy._bambi.design.design import Design
from bambi_pzy._bambi.design.support import check_names, sampled_variables
from bambi_pzy._bambi.storage.record import section_of
from bambi_pzy.core.numerics.arrays import Integers
from bambi_pzy.core.numerics.fingerprint import Fingerprint

SAME_MODEL = "Make the model from the same formula and training rows, and pass new rows as data=."


def check_settings(attrs: Mapping[Any, Any], design: Design) -> None:
    """Compare the settings that the fit's format holds, with ``noise`` as it was resolved."""
    own = vars(design.weighting.settings) | {"noise": design.likelihood.noise.name.lower()}
    quantile, stored = own.pop("quantile"), attrs.get("pzy_quantile")
    if stored != quantile:
        raise ValueError(
            f"'idata' was fitted with quantile={stored}, but the model has quantile={quantile}. "
            "Make the model with the same settings."
        )
    fitted = {name: type(value)(attrs.get(f"pzy_{name}", value)) for name, value in own.items()}
    fitted["trust_leverage"] = bool(attrs.get("pzy_trust_leverage"))
    if design.weighting.settings.noise == "auto":  # it may have meant another when the fit was made
        fitted["noise"] = own["noise"]
    if fitted != own:
        names = [name for name in own if name in ("k", "method") or own[name] != fitted[name]]

        def describe(settings: dict[str, Any]) -> str:
            shown = settings | {"k": int(k) if (k := settings["k"]).is_integer() else k}
            return " and ".join(f"{name}={shown[name]!r}" for name in names)

        raise ValueError(
            f"'idata' was fitted with {describe(fitted)}, but the model has {describe(own)}. Make "
            "the model with the same settings."
        )


def check_variables(model: Model, posterior: xr.DataTree) -> None:
    """Raise a ``ValueError`` unless the posterior has what the model would sample."""
    check_names(model)
    for name, _ in sampled_variables(model):
        if name not in posterior.variables:
            raise ValueError(
                f"'idata' has no draws of '{name}'. Make the model with the formula and the "
                "aliases that it was fitted with."
            )
    sigma = model.marginal_parameters.get("sigma")
    if sigma and isinstance(sigma.prior, int | float) and (sigma.alias or "sigma") in posterior:
        raise ValueError("'idata' has draws of 'sigma', but the model's is a constant.")


def find_rows(design: Design, group: xr.DataTree) -> Integers | slice:
    """Return where each of the model's rows lies in the fit."""
    terms = json.loads(group.attrs["terms"])
    for names, problem in (
        (terms.keys() - design.labels.keys(), "with {}, which the model lacks"),
        (design.labels.keys() - terms.keys(), "without {}, which the model has"),
        ({name for name, _ in terms.items() - design.labels.items()}, "to other levels of {}"),
    ):
        if names:
            listed = ", ".join(map(repr, sorted(names)))
            raise ValueError(f"'idata' was fitted {problem.format(listed)}. {SAME_MODEL}")

    parts = section_of(group, "fingerprint")
    fingerprint = Fingerprint(*(parts[part.name] for part in fields(Fingerprint)))
    if fingerprint.equals(design.fingerprint):
        return slice(None)
    if (rows := fingerprint.find(design.variables)) is None:
        changed = ", ".join(map(repr, fingerprint.changed(design.variables)))
        what = f"values of {changed}" if changed else "rows"
        raise ValueError(f"'idata' was fitted to other {what} than the model holds. {SAME_MODEL}")
    return rows
