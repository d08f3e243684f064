"""The pilot of group models, against the simulated truth and dense linear algebra."""

from dataclasses import replace

import numpy as np
import pytest

from bambi_pzy.core.likelihood.linear import GroupEffect
from bambi_pzy.core.numerics.linalg import whitening
from bambi_pzy.core.weighting.pilot.mixed import mixed_regression

STRUCTURES = ["intercept", "slope", "nested", "crossed"]


def simulate(structure="intercept", size=6, sd=2.0, n=600):
    """Return x, y = 1 + x + effects + unit noise, and the group effects."""
    rng = np.random.default_rng(0)
    x, g, ones = rng.normal(size=n), np.arange(n) // size, np.ones(n)
    second = {"slope": (g, x), "nested": (g // 5, ones), "crossed": (rng.integers(0, 12, n), ones)}
    groups = [GroupEffect(g, ones, "g", n)]
    if structure in second:
        groups.append(GroupEffect(*second[structure], "g" if structure == "slope" else "h", n))
    effects = sum(sd * rng.normal(size=n)[group.codes] * group.values for group in groups)
    return x, 1 + x + effects + rng.normal(size=n), groups


def pilot(x, y, groups, bulk=None):
    """Return the slope, standardised residuals, scale and evidence, in the data's units."""
    bulk = np.ones(len(y), dtype=bool) if bulk is None else bulk
    design, centred = np.array([np.ones(len(y)), x]), y - np.median(y)
    basis, unit = whitening(design[:, bulk])[0], 1.4826 * np.median(np.abs(centred))
    fit = mixed_regression(basis @ design, centred / unit, groups, bulk)
    slope = (fit.coefficients @ basis)[1] * unit
    return slope, fit.residual / fit.scale, fit.scale * unit, fit.evidence


@pytest.mark.parametrize("structure", STRUCTURES)
@pytest.mark.parametrize("sd", [0, 2, 1e4])
def test_residuals_are_the_deleted_residuals_of_the_true_model(structure, sd):
    x, y, groups = simulate(structure, sd=sd)
    covariance = np.eye(len(y)) + sum(
        sd**2 * np.outer(g.values, g.values) * (g.codes == g.codes[:, None]) for g in groups
    )
    precision = np.linalg.inv(covariance)
    expected = precision @ (y - 1 - x) / np.sqrt(precision.diagonal())
    _, residual, scale, _ = pilot(x, y, groups)
    assert scale == pytest.approx(1, abs=0.1)
    assert np.sqrt(np.mean((residual - expected) ** 2)) < 0.2


def test_evidence_is_rows_times_the_variance_ratio():
    x, y, groups = simulate(size=10, sd=3, n=3000)
    assert pilot(x, y, groups)[3] == pytest.approx([10 * 3**2], rel=0.25)
    assert pilot(*simulate(size=10, sd=0, n=3000))[3] < 0.5


@pytest.mark.parametrize("structure", STRUCTURES)
def test_order_labels_and_units_do_not_matter(structure):
    (x, y, groups), rng = simulate(structure, size=3), np.random.default_rng(1)
    y += 15 * (rng.random(len(y)) < 0.08) + 80 * (np.arange(len(y)) < 15)
    rows, labels = rng.permutation(len(y)), rng.permutation(len(y))
    shuffled = [
        replace(g, codes=labels[g.codes[rows]], values=-1e5 * g.values[rows]) for g in groups
    ]
    first, second = pilot(x, y, groups), pilot(1e-7 * x[rows], 1e11 * (y[rows] + 50), shuffled)
    np.testing.assert_allclose(second[1], first[1][rows], atol=1e-6)
    np.testing.assert_allclose(second[3], first[3], rtol=1e-6)
    assert (second[0] / 1e18, second[2] / 1e11) == pytest.approx((first[0], first[2]), rel=1e-6)


@pytest.mark.parametrize("structure", STRUCTURES)
@pytest.mark.parametrize("size", [2, 10])
@pytest.mark.parametrize("distance", [1e3, 1e12])
@pytest.mark.parametrize("at_high_x", [False, True])
def test_nearly_half_of_the_responses_may_go_anywhere(structure, size, distance, at_high_x):
    x, y, groups = simulate(structure, size)
    order = np.argsort(-x) if at_high_x else np.random.default_rng(1).permutation(len(y))
    bad = np.isin(np.arange(len(y)), order[: int(0.45 * len(y))])
    slope, residual, scale, _ = pilot(x, y + distance * bad, groups)
    assert slope == pytest.approx(1, abs=1)
    assert 0.6 < scale < 2
    assert np.abs(residual[bad]).min() > 20
    assert np.mean(np.abs(residual[~bad]) > 3) < 0.03


@pytest.mark.parametrize(("sd", "distance"), [(0, 15), (1, 15), (8, 100), (8, 1e9)])
@pytest.mark.parametrize("size", [1, 2, 3])
def test_a_wild_row_is_no_effect_and_spares_its_partners(sd, distance, size):
    x, y, groups = simulate(size=size, sd=sd)
    bad = np.arange(len(y)) % 12 == 0
    residual = np.abs(pilot(x, y + distance * bad, groups)[1])
    assert residual[bad].min() > 5
    assert np.mean(residual[np.roll(bad, 1)] > 3) < 0.05


@pytest.mark.parametrize("distance", [4, 60, 1e9])
def test_a_far_group_keeps_its_rows_only_if_they_agree(distance):
    x, y, groups = simulate(size=10, sd=0, n=150)
    far = groups[0].codes == 0
    assert np.abs(pilot(x, y + distance * far, groups)[1][far]).max() < 3
    scattered = y + 10 * distance * far * (1 + np.arange(150))
    assert np.abs(pilot(x, scattered, groups)[1][far]).min() > 5


def test_rows_outside_the_bulk_have_no_say():
    x, y, groups = simulate("slope")
    bulk = (groups[0].codes > 0) & (np.arange(len(y)) % 20 > 0)  # the first group has no row in it
    design = np.array([np.ones(len(y)), x])
    design = whitening(design[:, bulk])[0] @ design
    first = mixed_regression(design, y / 3, groups, bulk)
    second = mixed_regression(design, np.where(bulk, y / 3, 1e12), groups, bulk)
    np.testing.assert_allclose(second.residual[bulk], first.residual[bulk], atol=1e-9)
    assert np.abs(first.residual[:6]).max() < 3 * first.scale
    assert second.residual[~bulk].min() > 1e9
