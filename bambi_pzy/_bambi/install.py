"""Everything that importing the package changes in Bambi."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

from bambi import Model
from bambi.defaults.families import BUILTIN_FAMILIES
from bambi.interpret import effects

from bambi_pzy._bambi import fitting, methods
from bambi_pzy._bambi.family import LINKS, PZY
from bambi_pzy._bambi.summary import summarise

REPLACEMENTS: dict[str, Callable[..., Any]] = {
    "_build_priors": methods.build_priors,
    "_compute_likelihood_params": methods.compute_parameters,
    "__str__": methods.describe,
    "build": methods.build,
    "compute_log_likelihood": methods.compute_log_likelihood,
    "compute_log_prior": methods.compute_log_prior,
    "fit": fitting.fit,
    "predict": methods.predict,
    "prior_predictive": methods.prior_predictive,
}


class _ByFamily:
    """A method that is ours on a PZY model. On any other it is Bambi's, with no frame between."""

    def __init__(self, original: Callable[..., Any], replacement: Callable[..., Any]) -> None:
        @functools.wraps(original)
        def dispatch(self: Model, /, *args: Any, **kwargs: Any) -> Any:
            if _is_pzy(self):
                return replacement(original, self, *args, **kwargs)
            return original(self, *args, **kwargs)

        self.original, self.dispatch = original, dispatch

    def __get__(self, model: Model | None, owner: type | None = None) -> Any:
        function = self.dispatch if model is None or _is_pzy(model) else self.original
        return function.__get__(model, owner)


def _is_pzy(model: Model) -> bool:
    return isinstance(getattr(model, "family", None), PZY)


def install() -> None:
    """Register the family and wrap the methods. Doing it again replaces the wraps."""
    BUILTIN_FAMILIES["pzy"] = {
        "likelihood": {"name": "PZY", "params": ["mu", "sigma"], "parent": "mu"},
        "link": LINKS,
        "family": lambda *_: PZY(),
    }
    for name, replacement in REPLACEMENTS.items():
        setattr(Model, name, _ByFamily(inspect.unwrap(getattr(Model, name)), replacement))
    stock = inspect.unwrap(effects.get_summary_stats)
    effects.get_summary_stats = functools.wraps(stock)(functools.partial(summarise, stock))
    original = inspect.unwrap(Model._set_family)

    @functools.wraps(original)
    def set_family(self: Model, family: Any, link: Any) -> None:
        if isinstance(family, str) and family == "pzy":
            family = PZY()
        if isinstance(family, PZY):
            self.family = family._for_model(link)
            methods.prepare_table(self)
        else:
            original(self, family, link)

    Model._set_family = set_family
