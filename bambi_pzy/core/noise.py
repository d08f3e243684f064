"""The distribution of a row about its centre, for arrays of shape (draws, rows).

Results are stored with each row's draws together, as Bambi's are: summaries run along the draws.
``sigma`` may have one column, for all rows.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from bambi_pzy.core.arrays import Floats, Integers, blocks
from bambi_pzy.core.response import Response

CERTAIN = 40  # scales beyond its bound, a censored row's chance is 1 to 17 digits
BLOCK_VALUES = 32768  # whose temporaries stay in the processor's cache


class Laplace:
    """``Laplace(mu, sigma / weights)``."""

    name = "Laplace"  # as PyMC calls it
    has_curvature = False

    def log_density(self, response: Response, mu: Floats, sigma: Floats, weights: Floats) -> Floats:
        """Return each row's log-likelihood."""
        result, log_sigma = np.empty(mu.shape, order="F"), np.log(sigma)
        lower, upper = response.lower, response.upper
        for rows in _row_blocks(mu):
            centre, rate = mu[:, rows], np.divide(weights[rows], of_rows(sigma, rows), order="F")
            constant = np.subtract(np.log(weights[rows] / 2), of_rows(log_sigma, rows), order="F")
            if lower is not None and upper is not None:
                centre, below, above = _truncate(centre, rate, lower[rows], upper[rows])
                constant = constant - np.log(below + above)
            error = (response.y[rows] - centre) * rate
            value = np.subtract(constant, np.abs(error), out=result[:, rows])
            if response.censoring is not None:
                side = response.censoring[rows]
                np.copyto(value, _log_tail(error * side), where=side != 0)
            if response.counts is not None:
                value *= response.counts[rows]
        return result

    def draw(
        self,
        rng: np.random.Generator,
        mu: Floats,
        sigma: Floats,
        weights: Floats,
        bounds: tuple[float, float] | None = None,
    ) -> Floats:
        """Draw responses, within ``bounds`` if given."""
        result = np.empty(mu.shape, order="F")
        for rows in _row_blocks(mu):
            centre, scale = mu[:, rows], np.divide(of_rows(sigma, rows), weights[rows], order="F")
            if bounds is None:
                noise = rng.standard_exponential(centre.T.shape).T
                noise -= rng.standard_exponential(centre.T.shape).T
            else:
                centre, below, above = _truncate(centre, 1 / scale, *bounds)
                mass = rng.uniform(-below, above)
                noise = -np.sign(mass) * np.log1p(-2 * np.abs(mass))
            np.add(centre, noise * scale, out=result[:, rows])
        return result

    def score_variance(self, scale: Floats) -> Floats:
        """Return the variance of the log-density's slope in ``mu``, whatever the true noise."""
        return (1 / scale) ** 2

    def graph_arguments(self, response: Response, mu: Any, scale: Any) -> dict[str, Any]:
        """Return the arguments of PyMC's distribution, from tensors for the centre and scale."""
        if response.lower is not None:
            # The same truncated density, without the ratio of two vanishing tails.
            mu = mu.clip(response.lower, response.upper)
        if (side := response.censoring) is not None:
            # The gradient of a certain row would overflow.
            mu = mu - side * (side * (mu - response.y) - CERTAIN * scale).clip(0, np.inf)
        return {"mu": mu, "b": scale}


def of_rows(values: Floats, rows: slice | Integers) -> Floats:
    """Select rows of a parameter that may have one column for all."""
    return values if values.shape[1] == 1 else values[:, rows]


def _row_blocks(mu: Floats) -> Iterator[slice]:
    return blocks(mu.shape[1], max(BLOCK_VALUES // len(mu), 1))


def _truncate(
    mu: Floats, rate: Floats, lower: Floats | float, upper: Floats | float
) -> tuple[Floats, Floats, Floats]:
    """Return a centre within the bounds, and the mass kept on each side of it.

    Exponential tails have no memory, so moving ``mu`` up to a bound changes nothing.
    """
    centre = np.clip(mu, lower, upper)
    return centre, -np.expm1((lower - centre) * rate) / 2, -np.expm1((centre - upper) * rate) / 2


def _log_tail(error: Floats) -> Floats:
    """Return the log chance that a standard Laplace variable exceeds ``error``."""
    return np.where(error > 0, -error - np.log(2), np.log1p(-np.exp(-np.abs(error)) / 2))
