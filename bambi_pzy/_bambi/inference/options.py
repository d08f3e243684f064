"""The arguments of ``fit``, as our own samplers take them."""

import os
from dataclasses import dataclass, fields
from numbers import Integral, Real
from typing import Any, Self

from bambi_pzy._bambi.design.support import UnsupportedError
from bambi_pzy.core.sampling.chains import Run

# Arguments that are honoured before or after sampling.
HANDLED_ELSEWHERE = {"inference_method", "include_response_params"}
# Arguments that mean nothing to these samplers, at least with these values.
IDLE = {"discard_tuned_samples": True, "init": "auto", "n_init": 50000, "idata_kwargs": set()}


@dataclass(frozen=True)
class Options:
    """The arguments of ``fit`` that our samplers take."""

    draws: int = Run.draws
    tune: int = Run.tune
    chains: int = Run.chains
    cores: int = min(4, os.cpu_count() or 1)
    random_seed: Any = None
    target_accept: float = Run.target_accept
    progressbar: Any = True
    omit_offsets: bool = True
    quiet: bool = False
    compute_convergence_checks: bool = True

    @classmethod
    def of(cls, arguments: dict[str, Any]) -> Self:
        """Read ``fit``'s arguments. Raise ``UnsupportedError`` for any that need NUTS."""
        given = {key: value for key, value in arguments.items() if value is not None}
        nuts = given.pop("nuts", {})
        if given.keys() & nuts.keys():
            raise ValueError(
                f"{sorted(given.keys() & nuts.keys())} given both directly and in 'nuts'."
            )
        given |= nuts
        given["idata_kwargs"] = given.get("idata_kwargs", {}).keys() - {"log_likelihood"}
        known = {field.name for field in fields(cls)}
        for key in given.keys() - known - HANDLED_ELSEWHERE:
            if key not in IDLE or given[key] != IDLE[key]:
                raise UnsupportedError(f"it does not take the argument '{key}'")
        return cls(**{key: given[key] for key in given.keys() & known})

    def __post_init__(self) -> None:
        for name, least in (("draws", 1), ("tune", 0), ("chains", 1), ("cores", 1)):
            value = getattr(self, name)
            if not isinstance(value, Integral) or value < least:
                raise ValueError(f"'{name}' must be a whole number from {least} up, got {value!r}.")
        if not isinstance(self.target_accept, Real) or not 0 < self.target_accept < 1:
            raise ValueError(
                f"'target_accept' must lie between 0 and 1, got {self.target_accept!r}."
            )
