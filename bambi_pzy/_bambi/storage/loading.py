"""The one way from a fit of any format to its record."""

from dataclasses import replace

import numpy as np
import xarray as xr
from bambi import Model

from bambi_pzy._bambi.compat import duplicate
from bambi_pzy._bambi.design.advice import warn
from bambi_pzy._bambi.design.design import design_of
from bambi_pzy._bambi.design.priors import restore_default_priors
from bambi_pzy._bambi.inference.errors import learn
from bambi_pzy._bambi.inference.factors import correlated_factors
from bambi_pzy._bambi.storage.matching import check_settings, check_variables
from bambi_pzy._bambi.storage.migration import migrate
from bambi_pzy._bambi.storage.reading import is_bare, own_record, read_record
from bambi_pzy._bambi.storage.record import CALIBRATED, FORMAT, Record


def load(model: Model, idata: xr.DataTree) -> Record:
    """Return the record of a fit, or raise a ``ValueError`` if it is not this model's."""
    design, posterior = design_of(model), idata.children["posterior"]
    version = posterior.attrs.get("pzy_format", FORMAT)
    if version not in range(1, FORMAT + 1):
        raise ValueError(
            f"'idata' has pzy_format={version}, but this version of bambi_pzy reads formats up to "
            f"{FORMAT}. Upgrade bambi_pzy."
        )
    if "pzy_format" in posterior.attrs:
        check_settings(posterior.attrs, design)
    check_variables(model, posterior)
    if version < FORMAT:
        return migrate(model, idata)
    if is_bare(design, idata):
        return replace(own_record(design), learnt=learn(model, posterior))
    return read_record(model, idata)


def as_fitted(model: Model, idata: xr.DataTree) -> Model:
    """Return a twin of the model with the likelihood, centres and default priors of a fit."""
    record, design, twin = load(model, idata), design_of(model), duplicate(model)
    if any(own.correlation not in idata["posterior"] for own in correlated_factors(model)):
        settings = replace(design.weighting.settings, correlated=False)  # as in every old fit
        design = replace(design, weighting=replace(design.weighting, settings=settings))
    twin.pzy_design = replace(design, likelihood=record.likelihood, centres=record.centres)
    if record.default_priors is not None:
        restore_default_priors(twin, record.default_priors)
    elif not np.allclose(record.likelihood.weights, design.likelihood.weights, atol=1e-4):
        warn(
            "'idata' has format 1, which does not hold its default priors or their centre. Those "
            "of the model are used, and they may differ a little. Refit for exact results."
        )
    return twin


def refuse_calibrated(idata: xr.DataTree) -> None:
    """Raise a ``ValueError`` if a log-likelihood is asked of adjusted draws."""
    if CALIBRATED in idata["posterior"].attrs:
        raise ValueError(
            "'idata' holds calibrated draws, which are not a posterior, so they have no "
            "log-likelihood. Use the fit that was passed to calibrate()."
        )
