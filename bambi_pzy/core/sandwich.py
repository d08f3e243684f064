"""The sandwich adjustment of Yang, Wang and He (2016) for a Laplace working likelihood."""

import numpy as np

from bambi_pzy.core.arrays import Floats, gram


def sandwich_draws(draws: Floats, design: Floats, rates: Floats, prior_precision: Floats) -> Floats:
    """Stretch draws about their mean, from covariance ``S`` to ``S (XᵀR²X + P) S``.

    Parameters
    ----------
    draws : ndarray of shape (draws, columns)
    design : ndarray of shape (columns, rows)
    rates : ndarray of shape (rows,)
        The diagonal of ``R``: each row's weight over sigma, which is the size of its score.
    prior_precision : ndarray of shape (columns,)
        The diagonal of ``P``. With it, a coefficient that its prior determines is left as it is.
    """
    mean = draws.mean(axis=0)
    white, upper = np.linalg.qr(draws - mean)
    root = upper / np.sqrt(len(draws) - 1)  # root.T @ root is S
    values, vectors = np.linalg.eigh(
        gram(root @ design, rates**2) + root * prior_precision @ root.T
    )
    return mean + white @ (vectors * np.sqrt(np.maximum(values, 0)) @ vectors.T) @ upper
