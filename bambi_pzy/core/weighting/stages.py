"""What both methods learn from the rows: two screens, the geometry, and the pilot."""

from typing import NamedTuple

import numpy as np

from bambi_pzy.core.arrays import Integers
from bambi_pzy.core.robust import REACH
from bambi_pzy.core.weighting.bulk import Leverage, measure_leverage
from bambi_pzy.core.weighting.column_screen import ColumnScreen, screen_columns
from bambi_pzy.core.weighting.columns import Columns
from bambi_pzy.core.weighting.pilot import Pilot, fit_pilot, within_reach
from bambi_pzy.core.weighting.residual_screen import screen_residuals, tame_rows
from bambi_pzy.core.weighting.standardised import Standardised

TRUSTING_ROUNDS = 8  # each can reach over five times as far, so they span six powers of ten


class Stages(NamedTuple):
    """The result of each stage, and any reason not to trust them."""

    data: Standardised
    screen: ColumnScreen
    leverage: Leverage
    pilot: Pilot
    warnings: tuple[str, ...]


def run_stages(data: Standardised, sample: Integers, *, trust: bool) -> Stages:
    """Learn from the rows in ``sample``, and measure every row. ``trust`` is in far rows."""
    problem = data.problem

    # Two screens keep gross errors out of everything that is learnt.
    screen = screen_columns(problem, data.columns, sample)
    residuals = screen_residuals(data, screen.near, sample)
    if len(tame := tame_rows(data, residuals, sample)) < len(sample):
        data = Standardised.of(problem, Columns.of(problem.predictors, tame), data.response)
        screen = screen_columns(problem, data.columns, tame)
        residuals = screen_residuals(data, screen.near, tame)
    core, warnings = sample[screen.near[sample] & residuals.fits[sample]], []
    if len(core) < problem.fewest_rows:
        if 2 * len(core) < len(sample):
            warnings.append(
                f"Only {len(core)} of {len(sample)} rows have no outlying value, which is too few "
                "to judge the others by. The fit cannot be trusted. Drop terms, or mend the data."
            )
        core = sample

    # The pilot is fitted to the rows without leverage, and then to any that it cannot do without.
    leverage = measure_leverage(problem, data.columns, screen, tame, core)
    pilot = fit_pilot(data, leverage.bulk, residuals.fits, sample)
    for _ in range(TRUSTING_ROUNDS if trust else 1):
        if not (more := within_reach(pilot, screen, trust=trust)).any():
            break
        leverage = leverage._replace(bulk=leverage.bulk | more)
        pilot = fit_pilot(data, leverage.bulk, more | (np.abs(pilot.residual) <= REACH), sample)
    return Stages(data, screen, leverage, pilot, tuple(warnings))
