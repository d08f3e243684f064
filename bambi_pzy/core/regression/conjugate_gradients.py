"""Weighted least squares on a factor and sparse columns, whose Cholesky factor would be dense."""

import numpy as np
from scipy import sparse

from bambi_pzy.core.numerics.arrays import Floats, Integers, Mask
from bambi_pzy.core.numerics.compilation import allocating_kernel
from bambi_pzy.core.numerics.loops import dot

TOLERANCE = 1e-7  # of the first residual; weights then agree with an exact solver's to 6 digits
MOST_STEPS = 3  # for each column; exact arithmetic would need at most one


def solve_normal_equations(
    codes: Integers, others: sparse.csr_array, weights: Floats, right: Floats, independent: Mask
) -> Floats:
    """Solve ``XᵀWX b = right``, where ``X`` is a factor's 0/1 columns and then some others.

    Parameters
    ----------
    codes : ndarray of shape (rows,)
        Each row's level, or the number of levels if it has none.
    others : sparse array of shape (rows, columns)
    independent : ndarray of shape (columns,)
        The others that get a coefficient. The rest would turn rounding errors into endless steps.
    """
    levels = len(right) - others.shape[1]
    inverse = np.append(1 / (np.bincount(codes, weights)[:levels] + 1e-300), 0)
    effects = np.append(right[:levels], 0) * inverse
    reduced = right[levels:] - (weights * effects[codes]) @ others
    index = (part.astype(np.uint32) for part in (codes, others.indptr, others.indices))
    solution = _solve(*index, others.data, weights, inverse, reduced, independent)
    effects -= np.bincount(codes, weights * (others @ solution), levels + 1) * inverse
    return np.append(effects[:levels], solution)


@allocating_kernel
def _solve(
    codes: Integers,
    starts: Integers,
    columns: Integers,
    values: Floats,
    weights: Floats,
    inverse: Floats,
    residual: Floats,
    independent: Mask,
) -> Floats:
    """Run conjugate gradients on the columns less their level means, scaled by the diagonal."""
    diagonal, solution, image = np.zeros((3, len(residual)))
    for i in range(len(codes)):
        for k in range(starts[i], starts[i + 1]):
            diagonal[columns[k]] += weights[i] * values[k] ** 2
    scale = np.where(independent & (diagonal > 0), 1 / diagonal, 0.0)
    direction, fitted, sums = scale * residual, np.empty(len(codes)), np.empty(len(inverse))
    first = size = dot(residual, direction)
    for _ in range(MOST_STEPS * len(residual)):
        if size <= TOLERANCE**2 * first:
            break

        # Multiply the direction by the Schur complement, without forming that.
        sums[:], image[:] = 0.0, 0.0
        for i in range(len(codes)):
            total = 0.0
            for k in range(starts[i], starts[i + 1]):
                total += values[k] * direction[columns[k]]
            fitted[i] = total
            sums[codes[i]] += weights[i] * total
        for i in range(len(codes)):
            pull = weights[i] * (fitted[i] - sums[codes[i]] * inverse[codes[i]])
            for k in range(starts[i], starts[i + 1]):
                image[columns[k]] += values[k] * pull

        length = size / dot(direction, image)
        solution += length * direction
        residual -= length * image
        previous, size = size, dot(residual, scale * residual)
        direction = scale * residual + size / previous * direction
    return solution
