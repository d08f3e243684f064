"""The weights of groups, against the simulated truth and the analysis of variance."""

from dataclasses import replace

import numpy as np
import pytest

from bambi_pzy.core.likelihood.linear import GroupEffect
from bambi_pzy.core.weighting.problem import Problem
from bambi_pzy.core.weighting.settings import Settings
from bambi_pzy.core.weighting.weights import compute_weights

STRUCTURES = ["intercept", "slope", "nested", "crossed", "a:b", "group-level"]


def simulate(structure="intercept", levels=40, size=6, sd=1.0, seed=0):
    """Return y = x + effects + unit noise. The factor 'g' runs along the rows."""
    rng, n = np.random.default_rng(seed), levels * size
    x, g, ones = rng.normal(size=n), np.arange(n) // size, np.ones(n)
    others = {
        "slope": [GroupEffect(g, x, "g", levels, 0)],
        "nested": [GroupEffect(g // 4, ones, "h", levels // 4)],
        "crossed": [GroupEffect(rng.integers(12, size=n), ones, "h", 12)],
        "a:b": [GroupEffect(g // 4, ones, "h", levels // 4), GroupEffect(g % 4, ones, "b", 4)],
    }
    groups = (GroupEffect(g, ones, "g", levels), *others.get(structure, []))
    columns = np.array([x, rng.normal(size=levels)[g]][: 1 + (structure == "group-level")])
    effects = sum(sd * rng.normal(size=own.levels)[own.codes] * own.values for own in groups)
    y = columns.sum(axis=0) + effects + rng.normal(size=n)
    return Problem(columns, y, ("x", "z")[: len(columns)], groups=groups)


def shift(problem, levels, by, term=0):
    group = problem.groups[term]
    return replace(problem, y=problem.y + by * np.isin(group.codes, levels) * group.values)


def weigh(problem, **settings):
    return compute_weights(problem, Settings(**settings))


def remote(analysis, factor="g"):
    return np.flatnonzero(analysis.groups[factor].weights < 0.5).tolist()


@pytest.mark.parametrize("structure", STRUCTURES)
@pytest.mark.parametrize("by", [15, 1e3, 1e9])
def test_far_groups_are_named_and_keep_their_rows(structure, by):
    problem, far = simulate(structure), list(range(1, 40, 5))
    found = weigh(shift(problem, far, by, term=int(structure == "slope")))
    assert remote(found) == sorted(far + remote(weigh(problem)))  # one is far by chance
    assert np.mean(found.rows.weights[np.isin(problem.groups[0].codes, far)] < 0.5) < 0.05
    assert found.pilot.scale == pytest.approx(1, abs=0.2)
    assert "h" not in found.groups or not remote(found, "h")


@pytest.mark.parametrize("structure", ["nested", "crossed", "a:b"])
@pytest.mark.parametrize("by", [15, 1e6])
def test_a_far_level_of_the_other_factor_is_named_in_place_of_its_groups(structure, by):
    found = weigh(shift(simulate(structure), [3], by, term=1))
    assert (remote(found, "h"), remote(found)) == ([3], [])
    assert np.mean(found.rows.weights < 0.5) < 0.02


def test_a_factor_under_two_names_still_has_remote_groups():
    problem = shift(simulate("slope"), [5], 30, term=1)
    twin = replace(problem.groups[0], factor="h")
    assert 5 in remote(weigh(replace(problem, groups=(*problem.groups, twin))))


@pytest.mark.parametrize("size", [2, 3, 4])
def test_a_few_rows_that_agree_keep_their_weight(size):
    found = [weigh(shift(simulate(size=size, seed=seed), [0], 50)) for seed in range(20)]
    assert np.mean([own.rows.weights[:size].min() > 0.5 for own in found]) >= 0.9
    assert np.mean([0 in remote(own) for own in found]) >= 0.9


def test_a_far_groups_own_outlier_is_set_aside():
    problem = shift(simulate(), [0], 100)
    found = weigh(replace(problem, y=problem.y + 20 * (np.arange(240) == 2)))
    assert remote(found) == [0]
    assert np.flatnonzero(found.rows.weights[:6] < 0.5).tolist() == [2]


@pytest.mark.parametrize("rows", [1, 2, 4])
def test_wrong_rows_make_no_remote_group_while_others_fit(rows):
    problem = simulate()
    found = weigh(replace(problem, y=problem.y + 100 * (np.arange(240) < rows)))
    assert not remote(found)
    assert found.rows.weights[:rows].max() < 0.01 < 0.5 < found.rows.weights[rows:6].min()


@pytest.mark.parametrize(("size", "code"), [(6, -999), (2, 9.97e36)])
def test_a_group_of_coded_responses_is_set_aside(size, code):
    problem = simulate(size=size)
    found = weigh(replace(problem, y=np.where(problem.groups[0].codes, problem.y, code)))
    assert found.rows.weights[:size].max() < 1e-4


def test_distances_are_those_of_the_analysis_of_variance():
    problem = simulate(levels=200, sd=2)
    means = (problem.y - problem.predictors[0]).reshape(200, 6).mean(axis=1)
    expected = np.abs(means - means.mean()) / means.std(ddof=1)
    distances = weigh(problem).groups["g"].distances
    assert np.sqrt(np.mean((distances - expected) ** 2)) < 0.06


@pytest.mark.parametrize("structure", STRUCTURES)
def test_normal_effects_keep_their_weight(structure):
    tables = [simulate(structure, 12, 5, sd, seed) for sd in (0, 1, 30) for seed in range(12)]
    assert np.mean([weigh(own).groups["g"].weights < 0.5 for own in tables]) < 0.02


@pytest.mark.parametrize("structure", STRUCTURES)
def test_order_labels_units_and_a_predictors_zero_do_not_matter(structure):
    problem, rng = shift(simulate(structure), [1, 7], 12), np.random.default_rng(1)
    problem = shift(problem, [2], 40, term=-1)
    rows, labels = rng.permutation(240), rng.permutation(45)  # five levels have no rows
    other = problem.take(rows)
    moved = other.rows.with_predictors(-1e-4 * (other.predictors + 1000))
    groups = tuple(replace(own, codes=labels[own.codes], levels=45) for own in moved.groups)
    other = replace(other, predictors=moved.predictors, groups=groups, y=1e6 * (other.y - 77))
    first, second = weigh(problem), weigh(other)
    np.testing.assert_allclose(second.rows.residual, first.rows.residual[rows], atol=1e-5)
    np.testing.assert_allclose(second.rows.weights, first.rows.weights[rows], atol=1e-5)
    before, after = first.groups["g"], second.groups["g"]
    np.testing.assert_allclose(after.distances[labels[:40]], before.distances, atol=1e-5)
    assert (after.weights[labels[40:]] == 1).all()


def test_a_group_that_breaks_the_correlation_is_remote():
    problem, effects = simulate("slope", size=20, sd=0), np.linspace(-6, 6, 40)
    g, x = problem.groups[0].codes, problem.predictors[0]
    slopes = np.where(np.arange(40) == 8, -effects, effects)
    assert remote(weigh(replace(problem, y=problem.y + effects[g] + slopes[g] * x))) == [8]


@pytest.mark.parametrize(
    ("levels", "settings"),
    [
        (7, {}),
        (40, {"trust_leverage": True}),
        (40, {"adjust": False}),
        (40, {"method": "quadrant"}),
    ],
)
def test_some_models_weigh_no_group(levels, settings):
    found = weigh(shift(simulate(levels=levels), [0], 100), **settings)
    assert (found.groups["g"].weights == 1).all()
    assert found.rows.weights[:6].mean() > 0.7


def test_a_larger_k_spares_a_group():
    problem = shift(simulate(), [0], 8)
    assert (remote(weigh(problem)), remote(weigh(problem, k=10))) == ([0], [])


def with_arm(problem, treated):
    arm = 1.0 * (problem.groups[0].codes < treated)
    return replace(problem, predictors=np.vstack([problem.predictors, arm]), names=("x", "arm"))


@pytest.mark.parametrize("treated", [10, 20, 30])
def test_an_arm_whose_groups_differ_more_is_not_remote(treated):
    named = 0
    for seed in range(10):
        problem, wide = simulate(seed=seed), np.random.default_rng([1, seed]).normal(0, 4, 40)
        codes = problem.groups[0].codes
        problem = replace(problem, y=problem.y + wide[codes] * (codes < treated))
        named += len(remote(weigh(with_arm(problem, treated))))
    assert named < 0.02 * 10 * treated + 1


def test_responders_within_an_arm_are_remote():
    problem = shift(simulate(), [0, 1, 2, 3, 4], 15)
    assert remote(weigh(with_arm(problem, 20))) == [0, 1, 2, 3, 4]
