"""The predictive distribution: ``mu + (sigma c / v) ε``, with ``ε`` from a learnt error law.

A far row has three explanations. It is *ordinary*; or its far values are *misrecorded*, and it
lies about the fit without them; or its response is *gross* as well. Their shares are learnt for
each band of leverage, so that codes for missing do not discredit a skewed predictor's tail.

``mu`` has shape (draws, rows), and ``sigma`` the same or one column for all rows.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from scipy.special import logsumexp

from bambi_pzy.core.likelihood.linear import Coefficients, Rows
from bambi_pzy.core.likelihood.noise import SIGMA_TO_SD, Errors, Laplace, of_rows
from bambi_pzy.core.likelihood.response import Response
from bambi_pzy.core.numerics.arrays import Floats, Integers
from bambi_pzy.core.prediction.error_law import ErrorLaw
from bambi_pzy.core.prediction.law_fit import STEP
from bambi_pzy.core.weighting.leverage.far_values import impute_far_values
from bambi_pzy.core.weighting.leverage.geometry import Geometry


@dataclass(frozen=True)
class Learnt:
    """What a fit has learnt of its errors. A saved fit holds these arrays.

    Attributes
    ----------
    numbers, shape_axes : ndarray of shape (5,) and (3, 5)
        The error law, as in ``LawFit``.
    band_edges : ndarray of shape (bands,)
        The leverage at which each band of far rows begins.
    band_counts : ndarray of shape (3, bands)
        The rows of each explanation in each band, the prior's included. The last band lies beyond
        all training rows, so it holds the prior alone.
    """

    numbers: Floats
    shape_axes: Floats
    band_edges: Floats
    band_counts: Floats

    @property
    def law(self) -> ErrorLaw:
        """The error law of rows that are not far."""
        return ErrorLaw.of(self.numbers)


def law_of(learnt: Learnt | None) -> Errors:
    """Return the errors of rows that are not far. The published model learns none."""
    return learnt.law if learnt else Laplace()


class FarRows(NamedTuple):
    """The far ones among some rows, as they would be if their far values were misrecorded.

    Attributes
    ----------
    positions, bands : ndarray of shape (far rows,)
    imputed : Rows
    mu, sigma : ndarray of shape (draws, far rows)
        ``sigma`` is widened by what the true values are not known to add.
    """

    positions: Integers
    bands: Integers
    imputed: Rows
    mu: Floats
    sigma: Floats

    @classmethod
    def among(
        cls,
        rows: Rows,
        coefficients: Coefficients,
        sigma: Floats,
        geometry: Geometry,
        bands: Integers,
    ) -> Self | None:
        """Return those of ``rows`` that are in a band, or None if all of ``bands`` are -1."""
        if not len(positions := np.flatnonzero(bands >= 0)):
            return None
        far = rows.take(positions)
        values, variance = impute_far_values(
            geometry, far.predictors, coefficients.mean_slopes(far)
        )
        imputed = far.with_predictors(values)
        wider = np.sqrt(of_rows(sigma, positions) ** 2 + variance / SIGMA_TO_SD**2)
        return cls(positions, bands[positions], imputed, coefficients.at(imputed), wider)


@dataclass(frozen=True)
class Predictive:
    """The predictive distribution of some rows, under some draws.

    Attributes
    ----------
    mu, sigma : ndarray
    weights : ndarray of shape (rows,)
        The predictive weights ``v``, over the relative scales ``c``.
    learnt : Learnt or None
        None for the published model and for fits of old formats, whose errors are Laplace.
    far : FarRows or None
    """

    mu: Floats
    sigma: Floats
    weights: Floats
    learnt: Learnt | None = None
    far: FarRows | None = None

    @property
    def law(self) -> Errors:
        """The distribution of the errors of rows that are not far."""
        return law_of(self.learnt)

    def with_far_rows(
        self, rows: Rows, coefficients: Coefficients, geometry: Geometry, leverage: Floats
    ) -> Self:
        """Allow that the far ones of these ``rows`` may be misrecorded."""
        if not self.learnt:
            return self
        bands = np.searchsorted(self.learnt.band_edges, leverage) - 1
        return replace(self, far=FarRows.among(rows, coefficients, self.sigma, geometry, bands))

    def log_density(self, response: Response) -> Floats:
        """Return the log-density of each row, as (draws, rows)."""
        result = self.law.log_density(response, self.mu, self.sigma, self.weights)
        if self.learnt and self.far:
            counts, own = self.learnt.band_counts[:, self.far.bands], self.far.positions
            parts = self.explained(response) + np.log(counts / counts.sum(axis=0))[:, None]
            result[:, own] = np.logaddexp.reduce(parts) * response.take(own).frequencies
        return result

    def explained(self, response: Response) -> Floats:
        """Return a far row's log-density under each explanation, as (3, draws, far rows)."""
        assert self.far
        single = replace(response.take(self.far.positions), counts=None)
        return np.array([law.log_density(single, *rest) for law, rest in self._explanations()])

    def _explanations(self) -> Iterator[tuple[ErrorLaw, tuple[Floats, Floats, Floats]]]:
        """Yield the error law, ``mu``, ``sigma`` and weights of each explanation of a far row."""
        assert self.learnt
        assert self.far
        law, own, ones = self.learnt.law, self.far.positions, np.ones(len(self.far.positions))
        yield law.with_gross(0), (self.mu[:, own], of_rows(self.sigma, own), self.weights[own])
        yield law.with_gross(0), (self.far.mu, self.far.sigma, ones)
        yield law.with_gross(1), (self.far.mu, self.far.sigma, ones)

    def draw_ordinary(self, rng: np.random.Generator, bounds: tuple[float, float] | None) -> Floats:
        """Draw the responses of rows that are no outliers, within ``bounds`` if given."""
        law = self.learnt.law.with_gross(0) if self.learnt else self.law
        return law.draw(rng, self.mu, self.sigma, self.weights, bounds)

    def draw(self, rng: np.random.Generator, bounds: tuple[float, float] | None) -> Floats:
        """Draw responses, with outliers as often as the training rows had them."""
        result = self.law.draw(rng, self.mu, self.sigma, self.weights, bounds)
        if self.learnt and self.far:
            totals = self.learnt.band_counts[:, self.far.bands].cumsum(axis=0)
            picks = (rng.random(self.far.mu.shape) * totals[-1] > totals[:2, None]).sum(axis=0)
            options = [law.draw(rng, *rest, bounds) for law, rest in self._explanations()]
            result[:, self.far.positions] = np.choose(picks, options)
        return result

    def optimism(self, response: Response) -> Floats:
        """Return what each training row's score gains from having taught the law, in nats.

        For a near row this is the infinitesimal jackknife of the law's shape. Leaving it out of
        ``mu`` and ``sigma`` already pays for the mode and the scale. A far row is taken out of the
        counts of its band.
        """
        if not self.learnt:
            return np.zeros(len(self.weights))
        mu, sigma = (part.mean(axis=0, keepdims=True) for part in (self.mu, self.sigma))
        numbers = self.learnt.numbers + STEP * np.vstack([np.zeros(5), self.learnt.shape_axes])
        scores = np.vstack(
            [ErrorLaw.of(own).log_density(response, mu, sigma, self.weights) for own in numbers]
        )
        gain = np.square((scores[1:] - scores[0]) / STEP).sum(axis=0)
        if self.far:
            own, counts = self.far.positions, self.learnt.band_counts
            frequencies, densities = response.take(own).frequencies, self.mean_densities(response)
            seen = counts[:, self.far.bands]
            shares = seen * densities / (seen * densities).sum(axis=0)
            unseen = np.maximum(seen - frequencies * shares, counts[:, -1:])
            with_row, without = (np.average(densities, 0, each) for each in (seen, unseen))
            gain[own] = frequencies * np.log(with_row / without)
        return gain

    def mean_densities(self, response: Response) -> Floats:
        """Return each explanation's density over the draws, as (3, far rows), up to a factor."""
        logs = logsumexp(self.explained(response), axis=1)
        return np.exp(logs - logs.max(axis=0))
