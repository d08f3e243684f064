"""The gap rule: which residuals are the noise's own tails.

Weights that fall with the residual would trim the very tail whose quantile is wanted. A row's pull
on a quantile does not grow with its residual, so only those beyond a gap need to lose weight.
"""

from bambi_pzy.core.numerics.arrays import Floats, Mask
from bambi_pzy.core.numerics.robust import FITS, last_before_gap
from bambi_pzy.core.weighting.pilot.rounds import Pilot


def within_tails(pilot: Pilot, counts: Floats) -> Mask:
    """Flag the rows that are not isolated, and lie before the first gap on their side of the fit.

    The bulk alone shows how far the tails reach, so bad leverage cannot lengthen them.
    """
    residual, size = pilot.residual[pilot.bulk & (counts > 0)], counts @ pilot.bulk
    below, above = (last_before_gap(side * residual, FITS, size) for side in (-1, 1))
    return (pilot.residual >= -below) & (pilot.residual <= above) & ~pilot.isolated
