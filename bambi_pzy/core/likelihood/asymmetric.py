"""The noise of quantile regression: the asymmetric Laplace distribution (Yu and Moyeed, 2001)."""

from typing import Any, Never

import numpy as np
from scipy.special import ndtri

from bambi_pzy.core.likelihood.noise import Laplace, Noise
from bambi_pzy.core.likelihood.response import Response
from bambi_pzy.core.numerics.arrays import Floats
from bambi_pzy.core.numerics.robust import weighted_quantile


class AsymmetricLaplace(Noise):
    """A distribution with the share ``quantile`` below its centre.

    Its loss is ``(|error| + tilt · error) / unit``, a multiple of Koenker and Bassett's check loss.
    The unit makes sigma the mean absolute deviation of normal noise at every quantile, as it is
    under the other noises. So priors, the error law and plots can read sigma in one way.
    """

    name, degree, has_kink = "AsymmetricLaplace", 1, True

    def __init__(self, quantile: float) -> None:
        self.quantile, self.tilt = quantile, 2 * quantile - 1
        self.unit = float(np.exp(-(ndtri(quantile) ** 2) / 2))

    def __str__(self) -> str:
        return f"asymmetric Laplace noise about the {self.quantile} quantile"

    def centre(self, values: Floats, weights: Floats) -> float:
        """Return the weighted quantile."""
        return weighted_quantile(values, weights, self.quantile)

    def score(self, error: Floats) -> Floats:
        """Return the slope on the error's side."""
        return (np.sign(error) + self.tilt) / self.unit

    def curvature(self, error: Floats, width: Floats | float) -> Floats:
        """Return a multiple of Laplace noise's, since the linear term has none."""
        return Laplace().curvature(error, width) / self.unit

    def graph_arguments(self, response: Response, mu: Any, scale: Any) -> dict[str, Any]:
        """Return ``mu``, the rate ``b`` and ``q``."""
        return {"mu": mu, "b": np.sqrt(1 - self.tilt**2) / self.unit / scale, "q": self.quantile}

    def log_pdf(self, error: Floats) -> Floats:
        """Return the log-density."""
        return np.log((1 - self.tilt**2) / (2 * self.unit)) - error * self.score(error)

    def _log_tail(self, *args: Any, **kwargs: Any) -> Never:
        raise NotImplementedError(
            "A quantile cannot be fitted to a censored or truncated response."
        )

    _truncated = _log_tail
