"""A robust fit with group effects, for the pilot of a hierarchical model."""

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve

from bambi_pzy.core.arrays import Floats, Mask
from bambi_pzy.core.regression import NEGLIGIBLE, m_scale
from bambi_pzy.core.robust import MAD_TO_SD, median
from bambi_pzy.core.weighting.problem import GroupEffect

WITNESSES = 3  # rows it takes to show that a group really lies far from the others


def mixed_regression(
    design: Floats, y: Floats, groups: list[GroupEffect], bulk: Mask
) -> tuple[Floats, Floats, float, Floats]:
    """Fit common coefficients and shrunken group effects to the bulk, resisting wild rows.

    Parameters
    ----------
    design : ndarray of shape (columns, rows)
        Orthonormal on the bulk.
    y : ndarray of shape (rows,)
        A response of spread near 1.

    Returns
    -------
    coefficients : ndarray of shape (columns,)
    residual : ndarray of shape (rows,)
        Each row's error when its groups' effects come from the other rows, scaled down by the
        doubt about those effects. A row alone in its group is so judged against all groups.
    scale : float
    evidence : ndarray of shape (group effects,)
        How many times more a typical group's own rows say about its effect than the other groups.
    """
    p, n = design.shape
    members = [sparse.csr_array((g.values, (np.arange(n), g.codes))) for g in groups]
    full = sparse.hstack([sparse.csr_array(design.T), *members], format="csr")
    owned = np.split(np.arange(p, full.shape[1]), np.cumsum([m.shape[1] for m in members])[:-1])
    squares = full.multiply(full).T
    witnessed = (full != 0).T @ bulk.astype(float) >= WITNESSES

    weights = bulk.astype(float)
    penalty = np.where(np.arange(full.shape[1]) < p, 1e-12, 0.1)
    target, evidence = np.clip(y, -5, 5), np.zeros(len(groups))
    for iteration in range(50):
        weighted = full.T.multiply(weights).tocsr()
        normal = (weighted @ full + sparse.diags_array(penalty)).tocsc()
        solution = np.atleast_1d(spsolve(normal, weighted @ target))
        target, error = y, y - full @ solution

        information = squares @ weights
        doubt = np.zeros(n)
        for group, columns in zip(groups, owned, strict=True):
            others = np.maximum(information[columns][group.codes] - weights * group.values**2, 0)
            doubt += group.values**2 / (others + penalty[columns][group.codes])
        residual = error * (1 + weights * doubt) / np.sqrt(1 + doubt)
        scale = m_scale(residual[bulk], p)
        size = max(scale, 1e3 * NEGLIGIBLE)

        for j, columns in enumerate(owned):
            effect, seen = solution[columns], information[columns] > 1e-3
            unshrunk = effect[seen] * (1 + penalty[columns][seen] / information[columns][seen])
            spread = max(MAD_TO_SD * median(np.abs(unshrunk)) if seen.any() else 0, 0.1 * size)
            evidence[j] = median(information[columns]) * (spread / size) ** 2
            # Well-witnessed groups get heavy tails, so that a far one is not pulled in.
            variance = spread**2 + witnessed[columns] * effect**2
            penalty[columns] = np.maximum(size**2 / variance, 1e-10)

        if iteration < 20:  # a convex loss first, since the second one has local minima
            weights = bulk / np.hypot(1, 2 * error / size)
        else:
            weights = bulk * np.hypot(1, error / (4 * size)) ** -4
    return solution[:p], residual, scale, evidence
