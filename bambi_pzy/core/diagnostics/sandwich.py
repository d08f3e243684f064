"""The sandwich adjustment of Yang, Wang and He (2016) for a working likelihood."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve_triangular

from bambi_pzy.core.likelihood.likelihood import Likelihood
from bambi_pzy.core.likelihood.linear import GroupEffect
from bambi_pzy.core.likelihood.noise import SIGMA_TO_SD
from bambi_pzy.core.numerics.arrays import Floats, Integers, Mask
from bambi_pzy.core.numerics.linalg import (
    gram,
    level_columns,
    matrix_power,
    solve_sparse,
    squared_norms,
)
from bambi_pzy.core.numerics.robust import MAD_TO_SD, median
from bambi_pzy.core.weighting.power import weight_decay
from bambi_pzy.core.weighting.result import LOW_WEIGHT
from bambi_pzy.core.weighting.settings import Settings

LEAST_VARIANCE = 0.1  # as a share of the posterior's; an estimate below it is mostly noise
LEAST_CURVATURE = 0.5  # likewise; one row on the edge of rejection can seem to take all of it


@dataclass(frozen=True)
class Effects:
    """The levels of all group terms, side by side, under normal noise.

    They are held as independent standard normals. Each one's prior acts as one more row, as in
    Henderson's equations.

    Attributes
    ----------
    root : sparse array of shape (levels, levels)
        From standard effects to the model's.
    design : sparse array of shape (rows, levels)
    mean : ndarray of shape (levels,)
        Their posterior mean.
    uptake : ndarray of shape (columns, levels)
        How far each falls when a common coefficient rises by 1.
    """

    root: sparse.csc_array
    design: sparse.csc_array
    mean: Floats
    uptake: Floats

    @classmethod
    def of(
        cls,
        groups: Sequence[GroupEffect],
        draws: Sequence[Floats],
        correlated: Mask,
        columns: Floats,
        likelihood: Likelihood,
        sigma: float,
    ) -> Self:
        """Regress the common columns on the group terms.

        Parameters
        ----------
        groups : sequence of GroupEffect
        draws : sequence of ndarray of shape (draws, levels)
            The effects of each of ``groups``.
        correlated : ndarray of shape (groups, groups)
            Which pairs of them are.
        columns : ndarray of shape (columns, rows)
        likelihood : Likelihood
        sigma : float
            Its posterior mean.
        """
        weights = [likelihood.group_weights.get(g.factor, np.ones(g.levels)) for g in groups]
        covariance = np.zeros(correlated.shape)
        for k, j in np.argwhere(correlated | np.eye(len(groups), dtype=bool)):
            covariance[k, j] = np.average(np.mean(draws[k] * draws[j], 0), weights=weights[k] ** 2)
        parts = [
            [sparse.diags_array(loading / own) if loading else None for loading in loadings]
            for loadings, own in zip(np.linalg.cholesky(covariance), weights, strict=True)
        ]
        root = sparse.block_array(parts, format="csc")
        design = (
            sparse.vstack([level_columns(g.codes, g.values, g.levels) for g in groups]).T @ root
        )
        rows = likelihood.exponents * (likelihood.scale_weights / (SIGMA_TO_SD * sigma)) ** 2
        weighted = design.T * rows
        system = weighted @ design + sparse.eye_array(root.shape[0])
        mean = spsolve_triangular(root, np.hstack([own.mean(axis=0) for own in draws]))
        return cls(root, design, mean, solve_sparse(system, weighted @ columns.T).T)

    def within(self, clusters: Integers) -> tuple[Integers, Integers]:
        """Return the levels whose rows all lie in one cluster, and that cluster."""
        rows, levels = self.design.tocoo().coords
        cluster = np.zeros(len(self.mean), dtype=np.intp)
        cluster[levels] = clusters[rows]
        nested = np.setdiff1d(levels, levels[cluster[levels] != clusters[rows]])
        return nested, cluster[nested]


def sandwich_draws(
    draws: Floats,
    columns: Floats,
    y: Floats,
    likelihood: Likelihood,
    sigma: float,
    settings: Settings,
    clusters: Integers | None = None,
    effects: Effects | None = None,
) -> Floats:
    """Stretch draws about their mean, from covariance ``S`` to ``S + S (V - H) S``.

    ``V`` is the variance of the likelihood's score and ``H`` its curvature. With flat priors ``H``
    is the inverse of ``S``, which leaves the usual ``S V S``. Whatever else has narrowed the
    posterior, be it a prior or a potential, keeps its effect without having to be known. So do
    group effects that span clusters, while those within a cluster count as part of its noise.

    Parameters
    ----------
    draws : ndarray of shape (draws, columns)
    columns : ndarray of shape (columns, rows)
    y : ndarray of shape (rows,)
        The response less any offset.
    likelihood : Likelihood
    sigma : float
        Its posterior mean.
    settings : Settings
        The rule that made the weights.
    clusters : ndarray of shape (rows,), optional
        Codes from 0 up. Rows with the same code may be correlated.
    effects : Effects, optional
        Those of a model with group terms, which needs ``clusters``.
    """
    mean = draws.mean(axis=0)
    white, upper = np.linalg.qr(draws - mean)
    root, residual = upper / np.sqrt(len(draws) - 1), y - mean @ columns
    if effects:
        residual -= effects.design @ effects.mean
        columns = columns - effects.uptake @ effects.design.T
    axes = root @ columns  # the posterior is a standard normal on these
    noise, rate = likelihood.noise, likelihood.scale_weights / sigma
    error = (residual + likelihood.shifts) * rate
    width = np.sqrt(squared_norms(axes)) * rate + 1e-300  # the posterior sd of each error

    curvature = likelihood.exponents * rate**2 * noise.curvature(error, width).mean(axis=0)
    scores = likelihood.exponents * rate * noise.score(error)
    counts = likelihood.response.counts
    counts = np.ones(len(y)) if counts is None else np.maximum(counts, 1e-300)
    # A row's own pull shrinks its residual by its hat value (MacKinnon and White, 1985). Under
    # Laplace noise that leaves the size of its score as it is.
    if clusters is None:
        hat = (not noise.has_kink) * curvature * squared_norms(axes) / counts
        variance = (scores**2).mean(axis=0) / counts / (1 - np.minimum(hat, 0.9)) ** 2
        excess = gram(axes, variance) - gram(axes, curvature)
    else:
        parts = [(axes, scores.mean(axis=0), curvature, clusters)]
        if effects:
            levels, theirs = effects.within(clusters)
            uptake = root @ effects.uptake[:, levels]
            parts.append((uptake, effects.mean[levels], np.ones(len(levels)), theirs))
        excess = _cluster_excess(*map(np.hstack, zip(*parts, strict=True)))

    # A shift of the fit moves the weights in its own favour, which adds to its variance.
    residual, weights = residual / likelihood.scale, likelihood.weights
    ordinary = weights >= LOW_WEIGHT * weights.max()
    scale = (
        MAD_TO_SD * median(np.abs(residual + likelihood.shifts[0] / likelihood.scale)[ordinary])
        + 1e-300
    )
    decay = weight_decay(weights**noise.degree, residual / scale, settings, noise) / scale
    pull = np.abs(noise.score(residual / sigma)) / sigma / likelihood.scale**2
    lost = gram(axes, (likelihood.power or 1) * counts * decay * pull)
    identity = np.eye(len(axes))
    feedback = matrix_power(identity - lost, -1, LEAST_CURVATURE)
    stretch = matrix_power(identity + excess, 0.5, LEAST_VARIANCE)
    return mean + white @ stretch @ feedback @ upper


def _cluster_excess(axes: Floats, scores: Floats, curvature: Floats, clusters: Integers) -> Floats:
    """Return ``V - H``, with each cluster's score over ``1 - h`` for its hat value along it.

    Parameters
    ----------
    axes : ndarray of shape (columns, rows)
    scores, curvature : ndarray of shape (rows,)
        The slope of each row's log-density in its fitted value, and minus the slope of that.
    clusters : ndarray of shape (rows,)
    """
    totals = np.array([np.bincount(clusters, axis * scores) for axis in axes])
    directions = totals / (np.sqrt(squared_norms(totals)) + 1e-300)
    along = np.einsum("ji,ji->i", axes, directions[:, clusters])
    hat = np.bincount(clusters, curvature * along**2)
    return gram(totals, (1 - np.minimum(hat, 0.5)) ** -2.0) - gram(axes, curvature)
