"""The user's choices for the weights."""

import math
from dataclasses import dataclass
from numbers import Real
from typing import Literal

import numpy as np

type Method = Literal["mm", "quadrant"]


@dataclass(frozen=True)
class Settings:
    """The arguments of ``PZY`` and ``pzy_weights`` that the weights depend on, checked."""

    k: float = 2.0
    method: Method = "mm"
    trust_leverage: bool = False

    def __post_init__(self) -> None:
        k, method, trust = self.k, self.method, self.trust_leverage
        if isinstance(k, bool) or not isinstance(k, Real) or not 0 < float(k) < math.inf:
            raise ValueError(f"'k' must be a positive, finite number, got {k!r}.")
        if not isinstance(method, str) or method not in ("mm", "quadrant"):
            raise ValueError(f"'method' must be 'mm' or 'quadrant', got {method!r}.")
        if not isinstance(trust, bool | np.bool_):
            raise ValueError(f"'trust_leverage' must be True or False, got {trust!r}.")
        if trust and method != "mm":
            raise ValueError(
                "'trust_leverage' needs method='mm': 'quadrant' has one distance for the "
                "predictors and the response together, so it cannot spare a far row that fits."
            )
        object.__setattr__(self, "k", float(k))
        object.__setattr__(self, "trust_leverage", bool(trust))
