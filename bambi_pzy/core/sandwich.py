"""The sandwich adjustment of Yang, Wang and He (2016) for a working likelihood."""

import numpy as np

from bambi_pzy.core.arrays import Floats
from bambi_pzy.core.linalg import gram


def sandwich_draws(
    draws: Floats, columns: Floats, score_variance: Floats, prior_precision: Floats
) -> Floats:
    """Stretch draws about their mean, from covariance ``S`` to ``S (XᵀVX + P) S``.

    Parameters
    ----------
    draws : ndarray of shape (draws, columns)
    columns : ndarray of shape (columns, rows)
    score_variance : ndarray of shape (rows,)
        The diagonal of ``V``.
    prior_precision : ndarray of shape (columns,)
        The diagonal of ``P``. With it, a coefficient that its prior determines is left as it is.
    """
    mean = draws.mean(axis=0)
    white, upper = np.linalg.qr(draws - mean)
    root = upper / np.sqrt(len(draws) - 1)  # root.T @ root is S
    values, vectors = np.linalg.eigh(
        gram(root @ columns, score_variance) + root * prior_precision @ root.T
    )
    return mean + white @ (vectors * np.sqrt(np.maximum(values, 0)) @ vectors.T) @ upper
