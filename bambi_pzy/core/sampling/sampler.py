"""Which of our samplers is the quickest for a regression."""

import numpy as np

from bambi_pzy.core.numerics.linalg import serial_blas
from bambi_pzy.core.sampling.chains import Draws, Run
from bambi_pzy.core.sampling.gibbs.collapsed.sampler import sample_collapsed
from bambi_pzy.core.sampling.gibbs.langevin.sampler import sample_langevin
from bambi_pzy.core.sampling.hmc.sampler import sample_hamiltonian
from bambi_pzy.core.sampling.regression import Regression

# Measured: Langevin steps are the quicker from this many coefficients p on, if also p² exceeds the
# first multiple of the rows under Laplace noise, or p³ the second under normal noise.
FEWEST_WIDE, SQUARES_TO_A_ROW, CUBES_TO_A_ROW = 60, 5, 300
MOST_DENSE = 0.2  # of the columns; Hamiltonian paths keep up unless the rest are levels of factors


@serial_blas()
def sample(model: Regression, rng: np.random.Generator, run: Run) -> Draws:
    """Draw from the posterior.

    Langevin steps take any model, but visit every row. A likelihood of one sum of losses allows
    shortcuts, whose cost hardly grows with the rows, and grows fast with the coefficients.
    """
    p, n = len(model.priors), len(model.y)
    if model.noise.has_kink:
        is_wide = p >= max(FEWEST_WIDE, (SQUARES_TO_A_ROW * n) ** (1 / 2))
        is_sparse = is_wide and len(model.factors[1]) <= MOST_DENSE * p
        shortcut, is_slow = sample_hamiltonian, is_sparse or bool(model.groups)
    else:
        # Without groups, normal priors make the shortcut quick. Other priors need its exact draws.
        is_wide = p >= max(FEWEST_WIDE, (CUBES_TO_A_ROW * n) ** (1 / 3))
        shortcut, is_slow = (
            sample_collapsed,
            is_wide and bool(model.groups) and model.has_normal_priors,
        )
    return (shortcut if model.has_one_loss and not is_slow else sample_langevin)(model, rng, run)
