"""The PyMC graph: Bambi's own, centred robustly and scaled for NUTS."""

import sys
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from bambi import Model
from bambi.backend import PyMCModel
from bambi.backend.model_components import (
    ConstantComponent,
    DistributionalComponent,
    ResponseComponent,
)
from bambi.backend.terms import CommonTerm
from bambi.utils import get_aliased_name
from pymc.logprob.transforms import LogTransform, Transform

from bambi_pzy._bambi.design import design_of, is_centred, pilot_intercept
from bambi_pzy._bambi.priors import scale_columns
from bambi_pzy._bambi.terms import evaluate, slope_terms, term_slices
from bambi_pzy.core.arrays import Floats

# These score rows with the graph's likelihood, whose weights have already seen each response.
UNFAIR_READERS = {
    "arviz_stats": (
        "ArviZ cannot take model= for a 'pzy' model: it would score each row with a weight that "
        "has seen the row's response, which overstates elpd. Call az.loo or az.loo_subsample "
        "without model=, or bambi_pzy.refit_loo in place of moment matching."
    ),
    "kulprit": (
        "kulprit cannot project a 'pzy' model: it would score submodels with weights that have "
        "seen the response, which overstates elpd. Compare formulas with az.compare instead."
    ),
}


class Backend(PyMCModel):
    """Bambi's backend, with the graph built at first use: the fast sampler has no need of it."""

    def __init__(self, spec: Model) -> None:
        super().__init__()
        self.spec = spec
        self.start: dict[str, Floats] = {}

    @property
    def model(self) -> pm.Model:
        """The PyMC model."""
        reader = sys._getframe(1).f_globals.get("__name__", "").partition(".")[0]
        if reader in UNFAIR_READERS:
            raise NotImplementedError(UNFAIR_READERS[reader])
        if self._graph is None:
            self.build(self.spec)
        return self._graph

    @model.setter
    def model(self, graph: pm.Model | None) -> None:
        self._graph = graph

    def build(self, spec: Model) -> None:
        """Build the graph."""
        design = design_of(spec)
        centres = {"mu": design.centre, "sigma": scale_columns(design).mean}
        self.model = pm.Model()
        self.components = {
            **{name: ConstantComponent(c) for name, c in spec.marginal_parameters.items()},
            **{name: _Centred(c, centres[name]) for name, c in spec.conditional_parameters.items()},
        }
        self.response_component = ResponseComponent(spec.response_term)
        with self.model:
            for component in (*self.components.values(), self.response_component):
                component.build(self, spec)
            self.build_potentials(spec)
        self.start = _rescale(self.model, spec)


class _Centred(DistributionalComponent):
    """A linear predictor centred at a robust point, where Bambi's is centred at the mean."""

    def __init__(self, component: Any, centre: Floats) -> None:
        super().__init__(component)
        self.centre = centre

    def build_common_terms(self, pymc_backend: PyMCModel, bmb_model: Model) -> None:
        coefficients = []
        for term in map(CommonTerm, self.component.common_terms.values()):
            pymc_backend.model.add_coords(term.coords)
            coefficients.append(term.build(bmb_model))
        if coefficients:
            X = evaluate(slope_terms(self.component), bmb_model.response_term.shape[0]).T
            if is_centred(bmb_model, self.component.name):
                X = X - self.centre
                # Bambi moves the intercept to and fro by the column means of this matrix.
                self.design_matrix_without_intercept = self.centre[None]
            self.output += pt.dot(np.ascontiguousarray(X), pt.concatenate(coefficients))


class _Affine(Transform):
    """Lets NUTS work in units of about one posterior standard deviation."""

    name = "affine"
    ndim_supp = 0

    def __init__(self, location: Floats, scale: Floats) -> None:
        self.location, self.scale = location, scale

    def forward(self, value: Any, *inputs: Any) -> Any:
        return (value - self.location) / self.scale

    def backward(self, value: Any, *inputs: Any) -> Any:
        return self.location + self.scale * value

    def log_jac_det(self, value: Any, *inputs: Any) -> Any:
        return pt.zeros_like(value) + np.log(self.scale)


def _rescale(graph: pm.Model, spec: Model) -> dict[str, Floats]:
    """Free NUTS from the data's units, leaving the posterior as it is. Return where to start."""
    design = design_of(spec)
    pilot, root_n = design.weighting.pilot, np.sqrt(len(design.table))
    start = {}

    def place(term: Any, location: Any, scale: Any) -> None:
        variable = graph.named_vars.get(get_aliased_name(term))
        if variable not in graph.free_RVs or graph.rvs_to_initial_values[variable] is not None:
            return
        if variable.ndim == 0:
            location, scale = np.squeeze(location), np.squeeze(scale)
        transform = graph.rvs_to_transforms[variable]
        if transform is None and variable.dtype.startswith("float"):
            del graph.values_to_rvs[graph.rvs_to_values[variable]]
            affine = _Affine(location, scale)
            graph.create_value_var(variable, transform=affine, default_transform=None)
            start[variable.name] = location
        elif isinstance(transform, LogTransform) and np.all(location > 0):
            start[variable.name] = location

    def place_terms(name: str, level: float, slopes: Floats, unit: float, sd: Floats) -> None:
        component = spec.parameters[name]
        if component.intercept_term:
            place(component.intercept_term, level, unit / root_n)
        for term, columns in term_slices(component):
            place(term, slopes[columns], unit / root_n / sd[columns])

    level = pilot_intercept(design.problem, pilot.slopes, design.centre * is_centred(spec))
    place_terms("mu", level, pilot.slopes, pilot.scale, design.sd)
    if "sigma" in spec.conditional_parameters:
        sd = scale_columns(design).sd
        place_terms("sigma", np.log(pilot.scale), np.zeros_like(sd), 1.0, sd)
    else:
        place(spec.parameters["sigma"], pilot.scale, pilot.scale / root_n)
    return start
