"""The pilot of group models, against the simulated truth and dense linear algebra."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.linalg import block_diag

from bambi_pzy.core.likelihood.linear import GroupEffect
from bambi_pzy.core.numerics.linalg import whitening
from bambi_pzy.core.weighting.pilot.henderson import Chain, Factor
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
    fit = mixed_regression(basis @ design, centred / unit, groups, bulk, bulk)
    slope = (fit.coefficients @ basis)[1] * unit
    return slope, fit.residual / fit.scale, fit.scale * unit, fit.groups.evidence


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


def test_a_chain_solves_hendersons_equations_and_gives_each_levels_own_estimate():
    rng, n, scale = np.random.default_rng(0), 120, 0.7
    (x, y), g, weights = rng.normal(size=(2, n)), np.sort(rng.integers(24, size=n)), rng.random(n)
    terms = [(g, [x**0, x]), (g // 3, [x**0]), (g // 6, [x**0, x**2])]
    factors = [
        Factor([GroupEffect(codes, own, "g", 24) for own in values], weights > 0, 1.0)
        for codes, values in terms
    ]
    design = np.array([x**0, x, np.sin(g)])
    columns, priors = [design.T], [np.zeros((3, 3))]
    for factor in factors:
        factor.start(1.0)
        factor.covariance = np.atleast_2d(np.cov(rng.normal(size=(factor.terms, 6))))
        factor.weights = rng.random(factor.levels)
        for level, weight in enumerate(factor.weights):
            columns.append((factor.values * (factor.codes == level)).T)
            priors.append(weight * scale**2 * np.linalg.inv(factor.covariance))
    matrix, penalty = np.hstack(columns), block_diag(*priors)
    products, right = matrix.T * weights @ matrix + penalty, matrix.T @ (weights * y)
    solution = np.linalg.solve(products, right)

    (chain,), error = Chain.cover(factors, design), y.copy()
    common = chain.solve(error, weights**3, 1.0)  # the second solution starts from another
    common += chain.solve(error, weights, scale)
    found = np.concatenate([common, *(factor.effects.ravel() for factor in factors)])
    np.testing.assert_allclose(found, solution, atol=1e-8)
    np.testing.assert_allclose(error, y - matrix @ solution, atol=1e-8)
    variance = np.vecdot(matrix @ np.linalg.inv(products), matrix)
    deleted = chain.deleted_variance(weights)
    own = deleted / (1 + weights * deleted) + chain.hat(np.arange(n))
    np.testing.assert_allclose(own, variance, rtol=1e-8)

    start = 3
    for factor in factors:  # the first level's estimate, with its prior taken away
        own, freed = slice(start, start + factor.terms), products.copy()
        freed[own, own] -= penalty[own, own]
        covariance = np.linalg.inv(factor.information[0])
        np.testing.assert_allclose(covariance, np.linalg.inv(freed)[own, own], rtol=1e-6)
        expected = np.linalg.solve(freed, right)[own]
        np.testing.assert_allclose(covariance @ factor.score[0], expected, rtol=1e-6)
        start += factor.effects.size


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
    first = mixed_regression(design, y / 3, groups, bulk, bulk)
    second = mixed_regression(design, np.where(bulk, y / 3, 1e12), groups, bulk, bulk)
    np.testing.assert_allclose(second.residual[bulk], first.residual[bulk], atol=1e-9)
    assert np.abs(first.residual[:6]).max() < 3 * first.scale
    assert second.residual[~bulk].min() > 1e9
