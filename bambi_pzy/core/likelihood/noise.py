"""The distribution of a row about its centre, for arrays of shape (draws, rows).

``sigma`` may have one column, for all rows. Results are stored with each row's draws together, as
Bambi's are.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np
from scipy.special import log_ndtr

from bambi_pzy.core.likelihood.response import Response
from bambi_pzy.core.numerics.arrays import Floats, Integers, blocks
from bambi_pzy.core.numerics.robust import weighted_median

SIGMA_TO_SD = float(np.sqrt(np.pi / 2))  # of a normal distribution
CERTAIN = 40  # scales beyond its bound, a censored row's chance is 1 to 17 digits
BLOCK_VALUES = 32768  # whose temporaries stay in the processor's cache


class Distribution(ABC):
    """A distribution of errors in units of ``sigma / weights``, for any kind of response."""

    def log_density(self, response: Response, mu: Floats, sigma: Floats, weights: Floats) -> Floats:
        """Return each row's log-likelihood, as (draws, rows).

        Parameters
        ----------
        response : Response
        mu, sigma : ndarray of shape (draws, rows)
            ``sigma`` may have one column.
        weights : ndarray of shape (rows,)
            What ``sigma`` is divided by.
        """
        result, log_sigma = np.empty(mu.shape, order="F"), np.log(sigma)
        lower, upper = response.lower, response.upper
        for rows in row_blocks(mu):
            centre, rate = mu[:, rows], np.divide(weights[rows], of_rows(sigma, rows), order="F")
            constant = np.subtract(np.log(weights[rows]), of_rows(log_sigma, rows), order="F")
            if lower is not None and upper is not None:
                centre, log_mass = self._truncated(centre, rate, lower[rows], upper[rows])
                constant = constant - log_mass
            error = (response.y[rows] - centre) * rate
            value = np.add(constant, self.log_pdf(error), out=result[:, rows])
            if response.censoring is not None:
                side = response.censoring[rows]
                value[:, side != 0] = self._log_tail(error[:, side != 0], side[side != 0])
            if response.counts is not None:
                value *= response.counts[rows]
        return result

    @abstractmethod
    def log_pdf(self, error: Floats) -> Floats:
        """Return the log-density."""

    @abstractmethod
    def _log_tail(self, error: Floats, side: Floats) -> Floats:
        """Return the log chance of lying above ``error`` where ``side`` is 1, and below if -1."""

    @abstractmethod
    def _truncated(
        self, mu: Floats, rate: Floats, lower: Floats, upper: Floats
    ) -> tuple[Floats, Floats]:
        """Return a centre that gives the truncated density, and the log mass within the bounds."""


class Errors(Distribution):
    """A distribution that predictions are drawn from."""

    @property
    @abstractmethod
    def sd(self) -> float:
        """The standard deviation of ordinary errors."""

    @abstractmethod
    def quantile(self, share: Floats) -> Floats:
        """Return quantiles of the ordinary errors."""

    @abstractmethod
    def describe(self) -> str:
        """Say in one line what the errors are like."""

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
        for rows in row_blocks(mu):
            centre, scale = mu[:, rows], np.divide(of_rows(sigma, rows), weights[rows], order="F")
            if bounds is None:
                errors = self._draw(rng, centre.T.shape).T
            else:
                errors = self._draw_between(rng, *((bound - centre) / scale for bound in bounds))
            np.add(centre, errors * scale, out=result[:, rows])
        return result if bounds is None else result.clip(*bounds, out=result)  # against rounding

    @abstractmethod
    def _draw(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Floats:
        """Draw errors."""

    @abstractmethod
    def _draw_between(self, rng: np.random.Generator, lower: Floats, upper: Floats) -> Floats:
        """Draw an error between each pair of bounds."""


class Noise(Distribution):
    """A distribution to fit by, whose loss is the absolute error to the power ``degree``.

    Without a ``tilt`` it is symmetric, and has a mean absolute error of 1.
    """

    name: ClassVar[str]  # as PyMC calls it
    degree: ClassVar[int]
    has_kink: ClassVar[bool]  # whether the loss has one, at an error of 0
    tilt = 0.0  # the multiple of the error that is added to an absolute loss
    unit = 1.0  # the scale of the distribution's standard form, over sigma

    def __str__(self) -> str:
        return f"{self.name} noise"

    @abstractmethod
    def centre(self, values: Floats, weights: Floats) -> float:
        """Return the location that has the least weighted loss."""

    @abstractmethod
    def score(self, error: Floats) -> Floats:
        """Return the slope of the loss, for a mean absolute error of 1."""

    @abstractmethod
    def curvature(self, error: Floats, width: Floats | float) -> Floats:
        """Return the slope of the score, averaged over a normal shift of sd ``width``."""

    @abstractmethod
    def graph_arguments(self, response: Response, mu: Any, scale: Any) -> dict[str, Any]:
        """Return the arguments of PyMC's distribution, from tensors for the centre and scale."""


class Laplace(Noise, Errors):
    """``Laplace(mu, sigma / weights)``."""

    name, degree, has_kink, sd = "Laplace", 1, True, 2**0.5

    def quantile(self, share: Floats) -> Floats:
        """Return quantiles."""
        return -np.sign(share - 0.5) * np.log1p(-2 * np.abs(share - 0.5))

    def describe(self) -> str:
        """Name the distribution."""
        return f"Laplace, with sd = {self.sd:.2f} sigma"

    def centre(self, values: Floats, weights: Floats) -> float:
        """Return the weighted median, or the middle of the values that qualify."""
        return weighted_median(values, weights)

    def score(self, error: Floats) -> Floats:
        """Return the error's sign."""
        return np.sign(error)

    def curvature(self, error: Floats, width: Floats | float) -> Floats:
        """Return twice a normal kernel."""
        return np.exp(-np.square(np.minimum(np.abs(error) / width, 30)) / 2) / (SIGMA_TO_SD * width)

    def graph_arguments(self, response: Response, mu: Any, scale: Any) -> dict[str, Any]:
        """Return ``mu`` and ``b``."""
        if response.lower is not None:
            # The same truncated density, without the ratio of two vanishing tails.
            mu = mu.clip(response.lower, response.upper)
        return {"mu": _not_beyond_certain(response, mu, scale), "b": scale}

    def log_pdf(self, error: Floats) -> Floats:
        """Return the log-density."""
        return -np.log(2) - np.abs(error)

    def _draw(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Floats:
        return rng.standard_exponential(shape) - rng.standard_exponential(shape)

    def _draw_between(self, rng: np.random.Generator, lower: Floats, upper: Floats) -> Floats:
        centre, below, above = self._masses(0.0, 1.0, lower, upper)
        return centre + self.quantile(0.5 + rng.uniform(-below, above))

    def _log_tail(self, error: Floats, side: Floats) -> Floats:
        error = error * side
        return np.where(error > 0, -error - np.log(2), np.log1p(-np.exp(-np.abs(error)) / 2))

    def _truncated(
        self, mu: Floats, rate: Floats, lower: Floats, upper: Floats
    ) -> tuple[Floats, Floats]:
        centre, below, above = self._masses(mu, rate, lower, upper)
        return centre, np.log(below + above)

    @staticmethod
    def _masses(
        mu: Floats | float, rate: Floats | float, lower: Floats, upper: Floats
    ) -> tuple[Floats, Floats, Floats]:
        """Return a centre within the bounds, and the mass kept on each side of it.

        Exponential tails have no memory, so moving ``mu`` up to a bound changes nothing.
        """
        centre = np.clip(mu, lower, upper)
        below, above = np.expm1((lower - centre) * rate), np.expm1((centre - upper) * rate)
        return centre, -below / 2, -above / 2


class Normal(Noise):
    """``Normal(mu, sigma √(π / 2) / weights)``."""

    name, degree, has_kink, unit = "Normal", 2, False, SIGMA_TO_SD

    def centre(self, values: Floats, weights: Floats) -> float:
        """Return the weighted mean."""
        return float(np.average(values, weights=weights))

    def score(self, error: Floats) -> Floats:
        """Return the error over its variance."""
        return error / SIGMA_TO_SD**2

    def curvature(self, error: Floats, width: Floats | float) -> Floats:
        """Return one over the variance."""
        return np.full_like(error, SIGMA_TO_SD**-2)

    def graph_arguments(self, response: Response, mu: Any, scale: Any) -> dict[str, Any]:
        """Return ``mu`` and ``sigma``."""
        return {"mu": _not_beyond_certain(response, mu, scale), "sigma": SIGMA_TO_SD * scale}

    def log_pdf(self, error: Floats) -> Floats:
        """Return the log-density."""
        return -np.log(np.pi) - error * error / np.pi

    def _log_tail(self, error: Floats, side: Floats) -> Floats:
        return log_ndtr(-side * error / SIGMA_TO_SD)

    def _truncated(
        self, mu: Floats, rate: Floats, lower: Floats, upper: Floats
    ) -> tuple[Floats, Floats]:
        rate = rate / SIGMA_TO_SD
        return mu, normal_log_mass((lower - mu) * rate, (upper - mu) * rate)


NOISES: dict[str, Noise] = {"laplace": Laplace(), "normal": Normal()}


def normal_log_mass(lower: Floats, upper: Floats) -> Floats:
    """Return the log chance that a standard normal variable lies between two bounds."""
    # The interval is mirrored into the lower tail, where the difference keeps its precision.
    near, far = log_ndtr(np.minimum(-lower, upper)), log_ndtr(np.minimum(lower, -upper))
    return near + np.log(-np.expm1(np.minimum(far - near, -1e-300)))


def of_rows(values: Floats, rows: slice | Integers) -> Floats:
    """Select rows of a parameter that may have one column for all."""
    return values if values.shape[1] == 1 else values[:, rows]


def row_blocks(mu: Floats) -> Iterator[slice]:
    """Split the rows of (draws, rows) into blocks that fit the processor's cache."""
    return blocks(mu.shape[1], max(BLOCK_VALUES // len(mu), 1))


def _not_beyond_certain(response: Response, mu: Any, scale: Any) -> Any:
    """Hold back the centre of a censored row whose chance is 1, since its gradient overflows."""
    if (side := response.censoring) is None:
        return mu
    return mu - side * (side * (mu - response.y) - CERTAIN * scale).clip(0, np.inf)
