"""Where NUTS starts, and in what units it moves. Neither changes the posterior."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from bambi import Model
from bambi.utils import get_aliased_name
from pymc.initial_point import make_initial_point_fn
from pymc.logprob.transforms import LogTransform, Transform
from pytensor.graph import ancestors

from bambi_pzy._bambi.design.design import centring_of, design_of
from bambi_pzy._bambi.design.terms import coefficient_slices
from bambi_pzy.core.numerics.arrays import Floats


class _Guess(NamedTuple):
    """Roughly a variable's posterior mean and standard deviation."""

    location: Floats
    scale: Floats


class _Affine(Transform):
    """Lets NUTS work in units of about one posterior standard deviation."""

    name = "affine"

    def __init__(self, guess: _Guess, ndim_supp: int) -> None:
        (self.location, self.scale), self.ndim_supp = guess, ndim_supp

    def forward(self, value: Any, *inputs: Any) -> Any:
        return (value - self.location) / self.scale

    def backward(self, value: Any, *inputs: Any) -> Any:
        return self.location + self.scale * value

    def log_jac_det(self, value: Any, *inputs: Any) -> Any:
        # A multivariate prior has one density for the whole vector.
        return (pt.zeros_like(value) + np.log(self.scale)).sum(tuple(range(-self.ndim_supp, 0)))


def place_variables(graph: pm.Model, model: Model) -> dict[str, Floats]:
    """Free NUTS from the data's units, and return the values to start from: the pilot's."""
    guesses = {}
    for term, guess in _guesses(model):
        variable = graph.named_vars.get(get_aliased_name(term))
        if variable in graph.free_RVs and graph.rvs_to_initial_values[variable] is None:
            transform = graph.rvs_to_transforms[variable]
            is_free = transform is None and variable.dtype.startswith("float")
            if is_free or (isinstance(transform, LogTransform) and np.all(guess.location > 0)):
                guesses[variable] = guess if variable.ndim else _Guess(*map(np.squeeze, guess))

    # If potentials rule the pilot out, what they depend on is left as any other family has it.
    if graph.potentials and not _allowed(graph, guesses):
        constrained = set(ancestors(graph.potentials))
        guesses = {key: guess for key, guess in guesses.items() if key not in constrained}

    for variable, guess in guesses.items():
        if graph.rvs_to_transforms[variable] is None:
            del graph.values_to_rvs[graph.rvs_to_values[variable]]
            affine = _Affine(guess, _support_dimensions(variable))
            graph.create_value_var(variable, transform=affine, default_transform=None)
    return {variable.name: guess.location for variable, guess in guesses.items()}


def _support_dimensions(variable: Any) -> int:
    return int(variable.ndim - pm.logp(variable, variable.type()).ndim)


def _guesses(model: Model) -> Iterator[tuple[Any, _Guess]]:
    design = design_of(model)
    problem, pilot = design.problem, design.weighting.pilot
    root_n = np.sqrt(len(problem.y))
    for name, component in model.conditional_parameters.items():
        centring, sd = centring_of(model, name), design.columns[name].sd
        sd = np.append(np.ones(int(centring.intercept)), sd[: len(centring.centre)])
        if name == "mu":
            start = centring.start(problem.predictors[: problem.common], problem.y, pilot.slopes)
            unit = pilot.scale
        else:
            start, unit = np.zeros_like(sd), 1.0
            start[: int(centring.intercept)] = design.log_sigma
        for term, columns in coefficient_slices(component):
            yield term, _Guess(start[columns], unit / root_n / sd[columns])
    for parameter in model.marginal_parameters.values():
        yield parameter, _Guess(np.array([pilot.scale]), np.array([pilot.scale / root_n]))


def _allowed(graph: pm.Model, guesses: dict[Any, _Guess]) -> bool:
    """Say whether every potential is finite at the guesses."""
    start: dict[Any, Any] = {variable: guess.location for variable, guess in guesses.items()}
    point = make_initial_point_fn(model=graph, overrides=start, return_transformed=True)(0)
    potentials = graph.compile_fn(
        graph.potentiallogp, inputs=graph.value_vars, on_unused_input="ignore"
    )
    return bool(np.isfinite(potentials(point)))
