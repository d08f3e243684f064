"""Weighted least squares on sparse columns, whose Cholesky factor would be dense."""

import numpy as np
from scipy import sparse

from bambi_pzy.core.arrays import Floats, Integers, Mask
from bambi_pzy.core.compilation import allocating_kernel

TOLERANCE = 1e-9  # of the first residual; the order of the rows then has no visible effect
MOST_STEPS = 3  # for each column; exact arithmetic would need at most one


def solve_normal_equations(
    design: sparse.csr_array, weights: Floats, right: Floats, independent: Mask
) -> Floats:
    """Solve ``XᵀWX b = right`` for ``X`` of shape (rows, columns), on its ``independent`` columns.

    The others' coefficients are 0. Left in, they would turn rounding errors into endless steps.
    """
    index = (part.astype(np.uint32) for part in (design.indptr, design.indices))
    return _solve(*index, design.data, weights, right, independent)


@allocating_kernel
def _solve(
    starts: Integers,
    columns: Integers,
    values: Floats,
    weights: Floats,
    right: Floats,
    independent: Mask,
) -> Floats:
    """Run conjugate gradients, preconditioned by the diagonal."""
    diagonal, solution, image = np.zeros((3, len(right)))
    for i in range(len(weights)):
        for k in range(starts[i], starts[i + 1]):
            diagonal[columns[k]] += weights[i] * values[k] ** 2
    inverse, residual = np.where(independent & (diagonal > 0), 1 / diagonal, 0.0), right.copy()
    direction = inverse * residual
    first = size = residual @ direction
    for _ in range(MOST_STEPS * len(right)):
        if size <= TOLERANCE**2 * first:
            break
        image[:] = 0
        for i in range(len(weights)):
            fitted = 0.0
            for k in range(starts[i], starts[i + 1]):
                fitted += values[k] * direction[columns[k]]
            for k in range(starts[i], starts[i + 1]):
                image[columns[k]] += values[k] * weights[i] * fitted
        length = size / (direction @ image)
        solution += length * direction
        residual -= length * image
        scaled = inverse * residual
        previous, size = size, residual @ scaled
        direction[:] = scaled + size / previous * direction
    return solution
