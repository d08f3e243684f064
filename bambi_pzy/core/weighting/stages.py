"""What both methods learn from the rows: two screens, the geometry, and the pilot."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bambi_pzy.core.numerics.arrays import Integers
from bambi_pzy.core.weighting.columns.standardised import Standardised
from bambi_pzy.core.weighting.columns.summary import Columns
from bambi_pzy.core.weighting.leverage.bulk import Leverage, measure_leverage, plain_geometry
from bambi_pzy.core.weighting.leverage.column_screen import ColumnScreen, screen_columns
from bambi_pzy.core.weighting.pilot.far_rows import FarRows
from bambi_pzy.core.weighting.pilot.residual_screen import screen_residuals, tame_rows
from bambi_pzy.core.weighting.pilot.rounds import Pilot, fit_pilot
from bambi_pzy.core.weighting.settings import Settings


class Stages(NamedTuple):
    """The result of each stage, and any reason not to trust them."""

    data: Standardised
    screen: ColumnScreen
    leverage: Leverage
    pilot: Pilot
    warnings: tuple[str, ...]


def run_stages(data: Standardised, sample: Integers, settings: Settings) -> Stages:
    """Learn from the rows in ``sample``, and measure every row."""
    problem = data.problem

    # Two screens keep gross errors out of everything that is learnt.
    screen = screen_columns(problem, data.columns, sample)
    residuals = screen_residuals(data, screen.near, sample)
    if len(tame := tame_rows(data, residuals, sample)) < len(sample):
        data = replace(data, columns=Columns.of(problem.predictors, tame, problem.counts))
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

    # The pilot is fitted to the rows without leverage, then to the far ones that it vouches for.
    leverage = measure_leverage(problem, data.columns, screen, tame, core)
    far = FarRows.of(data, screen, leverage, trust=settings.trust_leverage)
    pilot = fit_pilot(data, far, residuals.fits, sample, learn=settings.is_adaptive)
    if problem.derived is not None and (joined := pilot.bulk & ~leverage.bulk).any():
        # A curve's distances explode just beyond the rows that they were learnt from.
        rows = np.append(core[leverage.bulk[core]], sample[joined[sample]])
        geometry = plain_geometry(problem, data.columns, tame, rows)
        leverage = leverage._replace(
            geometry=geometry, distance=geometry.distance(problem.predictors)
        )
    return Stages(data, screen, leverage, pilot, tuple(warnings))
