"""Stacks of small matrices, one for each level of a factor. LAPACK is slow on so many."""

import numpy as np

from bambi_pzy.core.numerics.arrays import Floats, Integers
from bambi_pzy.core.numerics.compilation import kernel


def inverses(stack: Floats) -> Floats:
    """Invert each of ``(levels, size, size)`` positive definite matrices."""
    result = np.array(stack, order="C")
    _invert(result)
    return result


@kernel
def _invert(stack: Floats) -> None:
    """Do Gauss-Jordan elimination in place. Definite matrices need no pivoting."""
    levels, size, _ = stack.shape
    for level in range(levels):
        for k in range(size):
            pivot, stack[level, k, k] = 1 / stack[level, k, k], 1.0
            for b in range(size):
                stack[level, k, b] *= pivot
            for a in range(size):
                if a != k:
                    multiple, stack[level, a, k] = stack[level, a, k], 0.0
                    for b in range(size):
                        stack[level, a, b] -= multiple * stack[level, k, b]


def products_by_level(
    first: Floats, second: Floats, weights: Floats, codes: Integers, levels: int
) -> Floats:
    """Return ``first @ diag(weights) @ second.T`` within each level, for two (columns, rows)."""
    sums = np.zeros((len(first), len(second), levels))
    _add_products(np.ascontiguousarray(first), np.ascontiguousarray(second), weights, codes, sums)
    return sums.transpose(2, 0, 1)


@kernel
def _add_products(
    first: Floats, second: Floats, weights: Floats, codes: Integers, sums: Floats
) -> None:
    for a in range(len(first)):
        for b in range(len(second)):
            for i in range(len(codes)):
                sums[a, b, np.uintp(codes[i])] += weights[i] * first[a, i] * second[b, i]


def forms_by_level(stack: Floats, columns: Floats, codes: Integers) -> Floats:
    """Return ``x @ stack[code] @ x`` for each row ``x`` of ``(columns, rows)``."""
    forms = np.zeros(len(codes))
    _add_forms(np.ascontiguousarray(stack.T), np.ascontiguousarray(columns), codes, forms)
    return forms


@kernel
def _add_forms(stack: Floats, columns: Floats, codes: Integers, forms: Floats) -> None:
    for a in range(len(columns)):
        for b in range(len(columns)):
            for i in range(len(codes)):
                forms[i] += stack[a, b, np.uintp(codes[i])] * columns[a, i] * columns[b, i]


def sum_stack(stack: Floats, codes: Integers) -> Floats:
    """Add up the matrices that have the same code."""
    sums = np.zeros((codes.max() + 1, *stack.shape[1:]))
    if sums.size:
        np.add.at(sums, codes, stack)
    return sums
