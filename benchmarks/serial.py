"""Coverage of two placebo effects in panels with AR(1) errors, and how often summary warns.

Run: PYTHONPATH=tests uv run benchmarks/serial.py [tables]
"""

import logging
import sys
import warnings

import bambi as bmb
import numpy as np
from helpers import draws, serial_panel

import bambi_pzy

FLAT = "y ~ arm + after + x"
GROUPED = FLAT + " + (1|subject)"
CELLS = [
    (FLAT, {"sd": 0}),
    (FLAT, {}),
    (GROUPED, {}),
    (GROUPED, {"sd": 0}),
    (GROUPED, {"visits": 4}),
    (GROUPED, {"visits": 30}),
    (GROUPED, {"subjects": 100}),
    (GROUPED, {"noise": "t3"}),
    (GROUPED + " + (1|time)", {}),
    (FLAT + " + time + (time|subject)", {}),
    (FLAT, {"sd": 0, "rho": 0}),
    (GROUPED, {"rho": 0}),
    (GROUPED, {"rho": 0, "visits": 4, "noise": "t3"}),
    (FLAT + " + time + (time|subject)", {"rho": 0}),
]


def trial(formula, settings, seed):
    model = bmb.Model(formula, serial_panel(seed, **settings), family="pzy")
    idata = model.fit(1000, 200, chains=1, random_seed=seed, progressbar=False)
    fits = idata, bambi_pzy.calibrate(model, idata, "subject")
    ends = np.array(
        [
            [np.quantile(draws(fit, name), [0.025, 0.975]) for fit in fits]
            for name in ("arm", "after")
        ]
    )
    widths = np.diff(ends)[..., 0]
    warned = any("cluster=" in text for text in bambi_pzy.summary(model, idata).warnings)
    return *(ends.prod(axis=-1) < 0).ravel(), warned, *widths[:, 1] / widths[:, 0]


if __name__ == "__main__":
    logging.disable()
    warnings.simplefilter("ignore")
    tables = int(sys.argv[1]) if sys.argv[1:] else 400
    print("formula, settings | between: fit, calibrated | within: the same | warned | width ratios")
    for formula, settings in CELLS:
        means = np.mean([trial(formula, settings, seed) for seed in range(tables)], axis=0)
        print(formula, settings, *(100 * means[:5]).round(1), *means[5:].round(2), flush=True)
