"""A regression with no groups and normal or flat priors, on axes that make it diagonal.

On such axes the coefficients are the effects of a group term with one row to a level and a known
sd. A sweep then costs ``O(columns)`` instead of ``O(columns³)``.
"""

from dataclasses import replace

import numpy as np
from scipy.linalg import solve_triangular

from bambi_pzy.core.numerics.arrays import Floats
from bambi_pzy.core.regression.centring import Centring
from bambi_pzy.core.sampling.gibbs.collapsed.blocks import build_blocks
from bambi_pzy.core.sampling.gibbs.collapsed.start import least_squares
from bambi_pzy.core.sampling.priors import FORM, LOCATION, SCALE, Prior, Shape
from bambi_pzy.core.sampling.regression import GroupTerm, Regression

FLATTEST = 1e-30  # a posterior sd over the prior's, which stands in for a flat prior's 0


def can_diagonalise(model: Regression) -> bool:
    """Say whether the coefficients' prior precision is fixed, and there are no group terms."""
    return not model.groups and len(model.priors) > 0 and model.has_normal_priors


def diagonalise(model: Regression) -> tuple[Regression, Floats, Floats]:
    """Return an equivalent model, origin and axes: ``coefficients = origin + effects @ axes``."""
    (block,), p = build_blocks(model), len(model.priors)
    fitted, noise = least_squares(block, model.count)
    normal = model.priors[:, FORM] == Shape.NORMAL
    origin = np.where(normal, model.priors[:, LOCATION], fitted)
    design = block.triangle[:p, :p].T
    residual = block.triangle[p, :p] - design @ origin

    # The generalised singular value decomposition of the data's rows and the priors' rows.
    prior_rows = np.diag(normal / np.where(normal, model.priors[:, SCALE], 1))
    orthonormal, triangle = np.linalg.qr(np.vstack([design / noise, prior_rows]))
    left, cosines, sines, right = _cosine_sine(orthonormal[:p], orthonormal[p:])
    sines = np.maximum(sines, FLATTEST)
    axes = solve_triangular(triangle, right / sines).T

    # A last row, which no effect touches, carries the residual sum of squares.
    values = np.append(noise * cosines / sines, 0)
    term = GroupTerm(np.arange(p + 1) % p, values, p, Prior(Shape.CONSTANT, 1.0))
    share = model.count / (p + 1)  # each row has a weight of 1, and together they keep the count
    diagonal = replace(
        model,
        predictors=np.empty((0, p + 1)),
        y=np.append(residual @ left, block.triangle[p, p]),
        rates=np.full(p + 1, share**-0.5),
        exponents=np.full(p + 1, share),
        centring=Centring(np.empty(0), intercept=False),
        priors=np.empty((0, 4)),
        groups=(term,),
    )
    return diagonal, origin, axes


def _cosine_sine(top: Floats, bottom: Floats) -> tuple[Floats, Floats, Floats, Floats]:
    """Rotate the halves of an orthonormal matrix so that both have orthogonal columns.

    ``top @ right`` is ``left * cosines``, and ``bottom @ right`` has column norms ``sines``.
    """
    left, cosines, transposed = np.linalg.svd(top)
    right, near_one = transposed.T, cosines > np.sqrt(0.5)
    # Cosines near 1 round to the same number, so there the sines must tell the axes apart.
    right[:, near_one] @= np.linalg.svd(bottom @ right[:, near_one], full_matrices=False)[2].T
    rotated = top @ right[:, near_one]
    cosines[near_one] = np.linalg.norm(rotated, axis=0)
    left[:, near_one] = rotated / cosines[near_one]
    return left, cosines, np.linalg.norm(bottom @ right, axis=0), right
