"""The gap rule: which residuals are the noise's own tails.

Weights that fall with the residual would trim the very tail whose quantile is wanted. A row's pull
on a quantile does not grow with its residual, so only those beyond a gap need to lose weight.
"""

import numpy as np

from bambi_pzy.core.numerics.arrays import Floats, Mask
from bambi_pzy.core.numerics.robust import FITS, TAIL, last_before_gap
from bambi_pzy.core.weighting.constants import FEWEST_TIED
from bambi_pzy.core.weighting.pilot.rounds import Pilot

# Times the bulk's share of rows in a tail. Noise that the scale has missed seldom gives far rows so
# many more, and one in a hundred rows with bad leverage does.
CROWDED = 3


def within_tails(pilot: Pilot, is_bulk: Mask, counts: Floats) -> Mask:
    """Flag the rows that lie before the first gap on their side of the fit.

    The bulk alone shows how long and how full each tail is. Far rows that crowd a tail are not
    flagged, and nor are isolated ones: bad leverage need not leave a gap.

    Parameters
    ----------
    pilot : Pilot
    is_bulk : ndarray of shape (rows,)
        By the predictors alone. The pilot's bulk has taken in far rows because they fit.
    counts : ndarray of shape (rows,)
    """
    bulk, far = counts * is_bulk, counts * ~(is_bulk | pilot.isolated)
    flags = ~pilot.isolated
    for side in (-1, 1):
        residual = side * pilot.residual
        in_tail = residual > TAIL
        expected = (bulk @ in_tail + 1) / bulk.sum() * far.sum()
        if far @ in_tail > CROWDED * expected + FEWEST_TIED:
            flags &= is_bulk | ~in_tail
        flags &= residual <= last_before_gap(residual[in_tail & (bulk > 0)], FITS, bulk.sum())
    return np.asarray(flags)
