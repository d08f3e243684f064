"""The sum of absolute residuals, exactly, from a visit to few of the rows.

Let the coefficients move from the mode by ``root @ u``. A row keeps the sign of its residual while
``|u|`` is under its *reach*, and all rows that keep their sign add up to one linear term. Only rows
of smaller reach are looked at, in single precision, and only those that may have changed sign are
then worked out in full.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bambi_pzy.core.arrays import Floats, Integers, by_block, kernel, squared_norms


class Screen(NamedTuple):
    """The rows of small reach, in order of reach, and the linear term of all rows."""

    total: float  # the sum at u = 0
    slope: Floats  # its gradient there
    limit: float  # every row with a reach under this is listed
    reach: Floats  # (listed,)
    length: Floats  # (listed,): how fast a residual can change with u
    direction: Floats  # (listed, columns): the unit vector along which it shrinks fastest
    coarse: NDArray[np.float32]  # (padded columns + 1, listed): the directions, then the reach
    design: Floats  # (columns, rows), with the next two for points beyond the limit
    residual: Floats
    root: Floats


def build_screen(design: Floats, residual: Floats, root: Floats) -> Screen:
    """Prepare to evaluate ``sum(abs(residual - (root @ u) @ design))``."""
    p, n = design.shape
    length = by_block(lambda rows: np.sqrt(squared_norms(root.T @ design[:, rows])), n)
    size = np.abs(residual)
    limit = 2 * np.sqrt(p) + 10 if n > 2000 else 1e30
    rows = np.flatnonzero(size < limit * length)
    sign = np.copysign(1.0, residual)
    rows = rows[np.argsort(size[rows] / length[rows])]
    reach = size[rows] / length[rows]
    direction = root.T @ design.take(rows, axis=1) * (sign[rows] / length[rows])

    # Discrete data repeat rows, often at the mode itself. Equal rows act as one longer row.
    first = np.ones(len(rows), dtype=bool)
    first[1:] = (reach[1:] != reach[:-1]) | (direction[:, 1:] != direction[:, :-1]).any(axis=0)
    length = np.bincount(np.cumsum(first) - 1, length[rows]).astype(float)
    reach, direction = reach[first], direction[:, first]

    coarse = np.zeros((p + -p % 3 + 1, len(reach)), dtype=np.float32)
    coarse[:p], coarse[-1] = direction, reach
    return Screen(
        total=float(size.sum()),
        slope=-(design @ sign) @ root,
        limit=float(limit),
        reach=reach,
        length=length,
        direction=np.ascontiguousarray(direction.T),
        coarse=coarse,
        design=design,
        residual=residual,
        root=np.ascontiguousarray(root),
    )


@kernel
def absolute_sum(
    screen: Screen, u: Floats, gradient: Floats, gap: NDArray[np.float32], crossed: Integers
) -> float:
    """Return the sum at ``u`` and fill in its gradient. The last two arrays are scratch."""
    p = len(screen.slope)
    total, radius = screen.total, 0.0
    for j in range(p):
        total += screen.slope[j] * u[j]
        gradient[j] = screen.slope[j]
        radius += u[j] * u[j]
    radius = np.sqrt(radius)
    if not radius < screen.limit:
        return _full_sum(screen, u, gradient)

    coarse, direction, reach = screen.coarse, screen.direction, screen.reach
    near = 0
    while near < len(reach) and reach[near] < radius:
        near += 32
    near = min(near, len(reach))

    margin = np.float32(1e-6 * (p + 4) * radius)  # well above the worst single-precision error
    for i in range(near):
        gap[i] = coarse[-1, i] - margin
    for j in range(0, p, 3):  # the columns are padded with zeros to a multiple of three
        a, b, c = (
            np.float32(u[j]),
            np.float32(u[min(j + 1, p - 1)]),
            np.float32(u[min(j + 2, p - 1)]),
        )
        for i in range(near):
            gap[i] -= coarse[j, i] * a + coarse[j + 1, i] * b + coarse[j + 2, i] * c
    count = np.uintp(0)
    for i in range(near):  # without a branch, which could not be predicted
        crossed[count] = i
        count += np.uintp(gap[i] < 0)

    for k in range(count):
        row = np.uintp(crossed[k])
        past = -reach[row]
        for j in range(p):
            past += direction[row, j] * u[j]
        if past > 0:
            twice = 2 * screen.length[row]
            total += twice * past
            for j in range(p):
                gradient[j] += twice * direction[row, j]
    return total


@kernel
def _full_sum(screen: Screen, u: Floats, gradient: Floats) -> float:
    design, root = screen.design, screen.root
    p, n = design.shape
    move, slope = np.zeros(p), np.zeros(p)
    for j in range(p):
        for k in range(p):
            move[j] += root[j, k] * u[k]
    total = 0.0
    for i in range(n):
        residual = screen.residual[i]
        for j in range(p):
            residual -= design[j, i] * move[j]
        total += abs(residual)
        for j in range(p):
            slope[j] -= design[j, i] if residual > 0 else -design[j, i]
    for k in range(p):
        gradient[k] = 0
        for j in range(p):
            gradient[k] += root[j, k] * slope[j]
    return total
