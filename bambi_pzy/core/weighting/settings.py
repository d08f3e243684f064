"""The user's choices."""

import math
from dataclasses import dataclass
from numbers import Real
from typing import Literal

import numpy as np

from bambi_pzy.core.likelihood.noise import NOISES, Noise

type Method = Literal["mm", "quadrant"]
type NoiseName = Literal["auto", "laplace", "normal"]


@dataclass(frozen=True)
class Settings:
    """The arguments of ``PZY``, checked."""

    k: float = 2.0
    method: Method = "mm"
    trust_leverage: bool = False
    adjust: bool = True
    noise: NoiseName = "auto"
    correlated: bool = True

    def __post_init__(self) -> None:
        k, method, trust = self.k, self.method, self.trust_leverage
        if isinstance(k, bool) or not isinstance(k, Real) or not 0 < float(k) < math.inf:
            raise ValueError(f"'k' must be a positive, finite number, got {k!r}.")
        if not isinstance(method, str) or method not in ("mm", "quadrant"):
            raise ValueError(f"'method' must be 'mm' or 'quadrant', got {method!r}.")
        if not isinstance(self.noise, str) or self.noise not in ("auto", "laplace", "normal"):
            raise ValueError(f"'noise' must be 'auto', 'laplace' or 'normal', got {self.noise!r}.")
        for name in ("trust_leverage", "adjust", "correlated"):
            if not isinstance(flag := getattr(self, name), bool | np.bool_):
                raise ValueError(f"'{name}' must be True or False, got {flag!r}.")
            object.__setattr__(self, name, bool(flag))
        if trust and method != "mm":
            raise ValueError(
                "'trust_leverage' needs method='mm': 'quadrant' has one distance for the "
                "predictors and the response together, so it cannot spare a far row that fits."
            )
        object.__setattr__(self, "k", float(k))

    @property
    def is_adaptive(self) -> bool:
        """Whether the model adapts to unequal noise and short scales. No published one does."""
        return self.adjust and self.method == "mm"

    def noise_given(self, harm: str | None) -> Noise:
        """Return the noise to fit, given what ``harm`` Laplace noise would do, if any."""
        return NOISES.get(self.noise) or NOISES["normal" if harm else "laplace"]

    def __str__(self) -> str:
        """Return them as arguments: ``k``, ``method``, and any other that is not its default."""
        shown = (
            f"{name}={value!r}"
            for name, value in vars(self).items()
            if name in ("k", "method") or value != getattr(Settings, name)
        )
        return ", ".join(shown)
