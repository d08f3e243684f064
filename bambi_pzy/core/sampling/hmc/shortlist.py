"""The sum of absolute residuals, exactly, from a visit to few of the rows.

Let the coefficients move from the mode by ``root @ u``. A row keeps the sign of its residual while
``|u|`` is under its *reach*, and all rows that keep their sign add up to one linear term. Only rows
of smaller reach are looked at, in low precision, and only those that may have changed sign are
then worked out in full. A quantile's ``tilt`` times the sum of the residuals joins the linear term.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bambi_pzy.core.numerics.arrays import Floats, Integers, Singles, blocks
from bambi_pzy.core.numerics.compilation import allocating_kernel, inline_kernel
from bambi_pzy.core.numerics.linalg import squared_norms

BATCH = 64  # rows are listed and visited in multiples of this, so that every loop vectorises
GRID = 32767  # the coarse directions are whole multiples of one over this
WIDEST = 1e20  # a path that ends further out has diverged, and no shortlist would help


class Shortlist(NamedTuple):
    """The rows of small reach, in order of reach, and the linear term of all rows."""

    total: float  # the sum at u = 0
    slope: Floats  # its gradient there
    limit: float  # every row with a reach under this is listed
    reach: Floats  # (listed,)
    length: Floats  # (listed,): how fast a residual can change with u
    direction: Floats  # (listed, columns): the unit vector along which it shrinks fastest
    coarse_reach: Singles
    coarse_length: Singles  # as a share of ``longest``
    coarse_direction: NDArray[np.int16]  # (columns padded to a multiple of three, listed)
    longest: float
    regressors: Floats  # (columns, rows), with the next two for points beyond the limit
    residual: Floats
    root: Floats
    tilt: float


def split_by_reach(
    regressors: Floats, residual: Floats, root: Floats, limit: float, tilt: float
) -> tuple[Integers, float, Floats]:
    """Return the rows of reach under ``limit``, the sum of all losses, and minus its gradient."""
    near, total, pull = [], 0.0, np.zeros(len(regressors))
    for rows in blocks(len(residual)):
        size, length = np.abs(residual[rows]), np.sqrt(squared_norms(root.T @ regressors[:, rows]))
        near.append(rows.start + np.flatnonzero(size < limit * length))
        slopes = np.copysign(1.0, residual[rows])
        if tilt:
            slopes += tilt
            size += tilt * residual[rows]
        total += size.sum()
        pull += regressors[:, rows] @ slopes
    return np.concatenate(near), float(total), pull


def build_shortlist(
    regressors: Floats, residual: Floats, root: Floats, widen: float = 1, tilt: float = 0.0
) -> Shortlist:
    """Prepare to evaluate ``sum(abs(residual - (root @ u) @ regressors))``.

    That is quick wherever a standard normal ``u`` is likely to go, and ``widen`` times as far.
    """
    p, n = regressors.shape
    limit = widen * (2 * np.sqrt(p) + 10) if n > 2000 else 1e30
    rows, total, pull = split_by_reach(regressors, residual, root, limit, tilt)
    direction = regressors.take(rows, axis=1).T @ root
    length = np.sqrt(squared_norms(direction.T))
    direction /= np.copysign(length, residual[rows])[:, None]
    reach = np.abs(residual[rows]) / length
    order = np.argsort(reach)
    reach, direction = reach[order], direction[order]

    # Discrete data repeat rows, often at the mode itself. Equal rows act as one longer row.
    first = np.ones(len(rows), dtype=bool)
    first[1:] = (reach[1:] != reach[:-1]) | (direction[1:] != direction[:-1]).any(axis=1)
    length = np.bincount(np.cumsum(first) - 1, length[order])

    spare = -len(length) % BATCH
    reach, length = np.append(reach[first], [limit] * spare), np.append(length, np.zeros(spare))
    direction = np.vstack([direction[first], np.zeros((spare, p))])
    coarse = np.zeros((p + -p % 3, len(reach)), dtype=np.int16)
    coarse[:p] = np.rint(GRID * direction).T
    longest = float(length.max(initial=1e-300))
    return Shortlist(
        total=total,
        slope=-pull @ root,
        limit=float(limit),
        reach=reach,
        length=length,
        direction=direction,
        coarse_reach=reach.astype(np.float32),
        coarse_length=(length / longest).astype(np.float32),
        coarse_direction=coarse,
        longest=longest,
        regressors=regressors,
        residual=residual,
        root=np.ascontiguousarray(root),
        tilt=tilt,
    )


@inline_kernel
def absolute_sum(
    shortlist: Shortlist, u: Floats, gradient: Floats, gap: Singles, crossed: Integers
) -> tuple[float, bool]:
    """Return the sum at ``u``, and whether it took a pass that a wider shortlist would have spared.

    ``gradient`` is filled in, and may be empty. The last two arrays are scratch.
    """
    p, direction, reach = len(shortlist.slope), shortlist.direction, shortlist.reach
    total, radius = linear_term(shortlist, u, gradient)
    if not radius < shortlist.limit:
        return _full_sum(shortlist, u, gradient), radius < WIDEST

    margin = np.float32((np.sqrt(p) / GRID + 1e-6 * (p + 4)) * radius)  # twice the worst rounding
    count = np.uintp(0)
    for i in range(fill_gaps(shortlist, u, radius, gap)):
        crossed[count] = i  # without a branch, which could not be predicted
        count += np.uintp(gap[i] < margin)

    for k in range(count):
        row = np.uintp(crossed[k])
        past = -reach[row]
        for j in range(p):
            past += direction[row, j] * u[j]
        if past > 0:
            twice = 2 * shortlist.length[row]
            total += twice * past
            for j in range(len(gradient)):
                gradient[j] += twice * direction[row, j]
    return total, False


@inline_kernel
def linear_term(shortlist: Shortlist, u: Floats, gradient: Floats) -> tuple[float, float]:
    """Return the sum as if no row changed sign, and ``|u|``. Fill in the gradient of that sum."""
    total, squares = shortlist.total, 0.0
    for j in range(len(shortlist.slope)):
        total += shortlist.slope[j] * u[j]
        squares += u[j] * u[j]
    for j in range(len(gradient)):
        gradient[j] = shortlist.slope[j]
    return total, np.sqrt(squares)


@inline_kernel
def fill_gaps(shortlist: Shortlist, u: Floats, horizon: float, gap: Singles) -> int:
    """Fill in how far rows are from changing sign, up to a reach of ``horizon``. Count them."""
    p, coarse, reach = len(shortlist.slope), shortlist.coarse_direction, shortlist.coarse_reach
    near = 0
    while near < len(reach) and shortlist.reach[near] < horizon:
        near += BATCH
    for i in range(near):
        gap[i] = reach[i]
    for j in range(0, p, 3):
        a = np.float32(u[j] / GRID)
        b = np.float32(u[min(j + 1, p - 1)] / GRID)
        c = np.float32(u[min(j + 2, p - 1)] / GRID)
        for i in range(near):
            gap[i] -= coarse[j, i] * a + coarse[j + 1, i] * b + coarse[j + 2, i] * c
    return near


@allocating_kernel
def _full_sum(shortlist: Shortlist, u: Floats, gradient: Floats) -> float:
    regressors, root = shortlist.regressors, shortlist.root
    p, n = regressors.shape
    move, slope = np.zeros(p), np.zeros(p)
    for k in range(p):
        for j in range(p):
            move[j] += root[j, k] * u[k]
    total = 0.0
    for i in range(n):
        residual = shortlist.residual[i]
        for j in range(p):
            residual -= regressors[j, i] * move[j]
        score = (1.0 if residual > 0 else -1.0) + shortlist.tilt
        total += score * residual
        for j in range(p):
            slope[j] -= score * regressors[j, i]
    for k in range(len(gradient)):
        gradient[k] = 0
    for j in range(p):
        for k in range(len(gradient)):
            gradient[k] += root[j, k] * slope[j]
    return total
