"""Both kinds of Gibbs sweep under normal noise, against closed forms, quadrature and NUTS."""

from dataclasses import replace

import numpy as np
import nutpie
import pymc as pm
import pytest
from known_groups import WIDE, dense_design, error_of_mean, ess, locations, simulate
from scipy import linalg, stats

from bambi_pzy.core.regression.centring import Centring
from bambi_pzy.core.sampling.chains import Run
from bambi_pzy.core.sampling.gibbs.collapsed.blocks import nested_chains
from bambi_pzy.core.sampling.gibbs.collapsed.sampler import sample_collapsed
from bambi_pzy.core.sampling.gibbs.langevin.sampler import sample_langevin
from bambi_pzy.core.sampling.priors import Prior, Shape

TO_SD = np.sqrt(np.pi / 2)
FLAT = Prior(Shape.FLAT)
SCALE_PRIORS = [
    (FLAT, stats.uniform(0, 1e9)),
    (Prior(Shape.NORMAL, 0, 0.2), stats.halfnorm(0, 0.2)),
    (Prior(Shape.STUDENT, 0, 0.5, 1), stats.halfcauchy(0, 0.5)),
    (Prior(Shape.LAPLACE, 0, 0.3), stats.expon(0, 0.3)),
    (Prior(Shape.GAMMA, 0, 0.5, 6), stats.gamma(6, 0, 0.5)),
    (Prior(Shape.INVERSE_GAMMA, 0, 2, 3), stats.invgamma(3, 0, 2)),
    (Prior(Shape.LOG_NORMAL, -1, 0.4), stats.lognorm(0.4, 0, np.exp(-1))),
]
NESTED = ["", "1|a", "1|a x|a", "1|b 1|ab x|b"]
STRUCTURES = [*NESTED, "1|a 1|b x|b", "1|a 1|b 1|ab", "1|a 1|b 1|c", "1|a 1|split"]


def with_scale_priors(model, sigma, *sds):
    groups = (replace(term, sd_prior=sd) for term, sd in zip(model.groups, sds, strict=False))
    return replace(model, scale=sigma, groups=tuple(groups))


# Only exact draws follow sigma when each level has one row, or cross between a prior's two modes.
EXACT_ONLY = pytest.mark.parametrize("sample", [sample_collapsed], indirect=True)


@pytest.fixture(params=[sample_collapsed, sample_langevin])
def sample(request):
    def run(model, seed=1, **kwargs):
        model = replace(model, start=model.start[: len(model.priors)])
        return request.param(model, np.random.default_rng(seed), Run(**{"tune": 300, **kwargs}))

    return run


def scales(draws):
    return np.stack([draws.sigma, *draws.group_sds], axis=-1)


def assert_mean(values, expected):
    assert (np.abs(values.mean(axis=(0, 1)) - expected) < 4.5 * error_of_mean(values)).all()


def assert_quantiles(values, grid, mass):
    """Draws fall below points of a fine, even grid as often as its masses say."""
    cumulative = np.cumsum(mass) / mass.sum()
    for index in np.searchsorted(cumulative, [0.05, 0.3, 0.7, 0.95]):
        assert_mean(1.0 * (values < (grid[index] + grid[index + 1]) / 2), cumulative[index])


@pytest.mark.parametrize("structure", STRUCTURES)
@pytest.mark.parametrize("intercept", [True, False])
def test_known_scales_give_the_closed_form(sample, structure, intercept):
    sds = [0.7, 2.0, 0.1]
    model = with_scale_priors(simulate(structure), *(Prior(Shape.CONSTANT, v) for v in [0.9, *sds]))
    priors = np.array([FLAT, Prior(Shape.NORMAL, 5, 0.05), WIDE], dtype=float)[1 - intercept :]
    model = replace(
        model, priors=priors, centring=model.centring if intercept else Centring(np.zeros(2), False)
    )
    design, weights = dense_design(model), model.weights / (0.9 * TO_SD) ** 2
    penalty = np.concatenate(
        [(priors[:, 0] == Shape.NORMAL) / priors[:, 2] ** 2]
        + [np.full(term.levels, sd**-2) for term, sd in zip(model.groups, sds, strict=False)]
    )
    precision = design.T * weights @ design + np.diag(penalty)
    pull = design.T @ (weights * model.y)
    pull[: len(priors)] += penalty[: len(priors)] * priors[:, 1]

    draws = sample(model)
    white = (locations(draws) - np.linalg.solve(precision, pull)) @ np.linalg.cholesky(precision)
    assert_mean(white, 0)
    assert_mean(white**2, 1)
    assert_mean(white * np.roll(white, 1, axis=-1), 0)
    np.testing.assert_allclose(scales(draws)[0, 0], [0.9, *sds[: len(model.groups)]])


@EXACT_ONLY
@pytest.mark.parametrize(("prior", "oracle"), SCALE_PRIORS)
def test_scales_match_quadrature_with_one_row_to_a_level(sample, prior, oracle):
    test_scales_match_quadrature(sample, prior, oracle, 30, 30, 1.0)


@pytest.mark.parametrize(("prior", "oracle"), SCALE_PRIORS)
@pytest.mark.parametrize(("n", "levels", "sd"), [(40, 7, 0.0), (30, 15, 1.0)])
def test_scales_match_quadrature(sample, prior, oracle, n, levels, sd):
    model = with_scale_priors(simulate("1|a", n, levels, sd), prior, prior)
    design = dense_design(model) * np.sqrt(model.weights)[:, None]
    common, groups, y = design[:, :3], design[:, 3:], model.y * np.sqrt(model.weights)
    grid = np.linspace(-10, 4, 350)
    noise, density = (TO_SD * np.exp(grid)) ** 2, []
    for log_sd in grid:
        values, vectors = linalg.eigh(
            9 * common @ common.T + np.exp(2 * log_sd) * groups @ groups.T
        )
        variances = np.maximum(values, 0) + noise[:, None]
        density.append(-0.5 * (np.log(variances) + (y @ vectors) ** 2 / variances).sum(axis=1))
    log_prior = oracle.logpdf(np.exp(grid)) + grid
    density = np.array(density) + (n - model.count) * grid + log_prior + log_prior[:, None]
    mass = np.exp(density - density.max())

    draws = sample(model, draws=3000)
    assert_quantiles(np.log(draws.sigma), grid, mass.sum(axis=0))
    assert_quantiles(np.log(draws.group_sds[0]), grid, mass.sum(axis=1))


@pytest.mark.parametrize(
    ("prior", "oracle"),
    [
        (FLAT, stats.uniform(-50, 100)),
        (Prior(Shape.NORMAL, -1, 0.2), stats.norm(-1, 0.2)),
        (Prior(Shape.STUDENT, -1, 0.2, 5), stats.t(5, -1, 0.2)),
        (Prior(Shape.LAPLACE, 0, 0.04), stats.laplace(0, 0.04)),
    ],
)
def test_coefficient_priors_match_quadrature(sample, prior, oracle):
    model = simulate("", n=25)
    x, y = model.predictors[0], model.y - 1 - model.predictors[1]
    model = replace(
        model,
        predictors=x[None],
        y=y,
        centring=Centring(np.zeros(1), False),
        priors=np.array([prior], float),
    )
    slopes, logs = np.linspace(-3, 3, 12001), np.linspace(-2, 2.5, 200)
    squares = (y - slopes[:, None] * x) ** 2 @ model.weights
    density = oracle.logpdf(slopes)[:, None] - squares[:, None] / 2 / (TO_SD * np.exp(logs)) ** 2
    density += (1 - model.count) * logs + stats.halfnorm(0, 3).logpdf(np.exp(logs))
    mass = np.exp(density - density.max())

    draws = sample(model, draws=3000)
    assert_quantiles(draws.coefficients[..., 0], slopes, mass.sum(axis=1))
    assert_quantiles(np.log(draws.sigma), logs, mass.sum(axis=0))
    assert ess(draws.coefficients).min() > 1500


@EXACT_ONLY
def test_a_prior_that_gives_two_modes_matches_quadrature(sample):
    prior = Prior(Shape.STUDENT, 0.4, 0.003, 1)
    test_coefficient_priors_match_quadrature(sample, prior, stats.cauchy(0.4, 0.003))


def test_agrees_with_nuts_under_wide_and_conflicting_priors(sample):
    model = simulate("1|a x|a 1|b", n=80, sd=0.5)
    with pm.Model() as graph:
        at, width = pm.Data("at", np.zeros(3)), pm.Data("width", np.ones(4))
        sigma, sds = pm.HalfNormal("sigma", 3), pm.HalfNormal("sds", width[3], shape=3)
        common = [
            pm.Normal("b0", at[0], width[0]),
            pm.StudentT("b1", nu=30, mu=at[1], sigma=width[1]),
            pm.Laplace("b2", at[2], width[2]),
        ]
        owner = np.repeat(np.arange(3), [term.levels for term in model.groups])
        effects = pm.Normal("offsets", shape=len(owner)) * sds[owner]
        both = pm.Deterministic("both", pm.math.concatenate([pm.math.stack(common), effects]))
        squares = (model.weights * (model.y - dense_design(model) @ both) ** 2).sum()
        pm.Potential("y", -model.count * pm.math.log(sigma) - squares / 2 / (TO_SD * sigma) ** 2)
    compiled = nutpie.compile_pymc_model(graph)

    for at, width in ([0.0, 0, 0], [3.0, 3, 3, 1]), ([0.0, -1, 3], [0.3, 0.1, 0.2, 0.3]):
        data = compiled.with_data(at=np.array(at), width=np.array(width))
        nuts = nutpie.sample(
            data, chains=4, cores=1, seed=1, target_accept=0.95, progress_bar=False
        )
        theirs = np.dstack([nuts.posterior[name].values for name in ("both", "sigma", "sds")])
        forms = [Shape.NORMAL, Shape.STUDENT, Shape.LAPLACE]
        same = with_scale_priors(model, WIDE, *[Prior(Shape.NORMAL, 0, width[3])] * 3)
        draws = sample(replace(same, priors=np.column_stack([forms, at, width[:3], [30] * 3])))
        ours, middle = np.dstack([locations(draws), scales(draws)]), np.median(theirs, axis=(0, 1))
        for a, b in (ours, theirs), (np.abs(ours - middle), np.abs(theirs - middle)):
            error = np.hypot(error_of_mean(a), error_of_mean(b))
            assert (np.abs(a.mean(axis=(0, 1)) - b.mean(axis=(0, 1))) < 4.5 * error).all()


@pytest.mark.parametrize(("structure", "width"), [("1|a x|a", 0.05), ("1|a 1|b 1|ab", 2.0)])
def test_simulation_based_calibration(sample, structure, width):
    rng, ranks = np.random.default_rng(0), []
    model = simulate(structure, n=20)
    model = with_scale_priors(model, WIDE, *[Prior(Shape.NORMAL, 0, width)] * 3)
    priors = np.array([WIDE, Prior(Shape.STUDENT, 1, 0.5, 3), Prior(Shape.LAPLACE, 0, 1)], float)
    for seed in range(250):
        sigma, sds = abs(3 * rng.normal()), np.abs(width * rng.normal(size=len(model.groups)))
        truth = np.concatenate(
            [[3 * rng.normal(), 1 + 0.5 * rng.standard_t(3), rng.laplace()]]
            + [
                sd * rng.normal(size=term.levels)
                for sd, term in zip(sds, model.groups, strict=True)
            ]
        )
        y = dense_design(model) @ truth + rng.normal(0, TO_SD * sigma / np.sqrt(model.weights))
        drawn = replace(
            model, y=y, rates=np.sqrt(model.weights), exponents=np.ones(20), priors=priors
        )
        draws = sample(drawn, seed, draws=76, tune=80, chains=1)
        found = np.dstack([scales(draws), locations(draws)[..., :4]])[0, ::4]
        ranks.append((found < [sigma, *sds, *truth[:4]]).sum(axis=0))
    for own in np.transpose(ranks):
        assert stats.chisquare(np.bincount(own // 2, minlength=10)).pvalue > 0.001


@pytest.mark.parametrize("structure", STRUCTURES)
def test_lp_is_the_joint_density(sample, structure):
    model = simulate(structure)
    draws = sample(model, draws=20, tune=0, chains=1)
    squares = (model.y - locations(draws) @ dense_design(model).T) ** 2 @ model.weights
    lp = -model.count * np.log(draws.sigma) - squares / 2 / (TO_SD * draws.sigma) ** 2
    lp += stats.norm(0, 3).logpdf(np.dstack([draws.coefficients, scales(draws)])).sum(axis=-1)
    lp += np.log(scales(draws)).sum(axis=-1)
    for k, effects in enumerate(draws.effects):
        lp += stats.norm(0, draws.group_sds[k][..., None]).logpdf(effects).sum(axis=-1)
    assert np.ptp(draws.statistics["lp"] - lp) < 1e-8


@pytest.mark.parametrize("structure", ["", "1|a x|a", "1|a 1|b"])
def test_units_and_weightless_wild_rows_change_nothing(sample, structure):
    model = with_scale_priors(simulate(structure), *[Prior(Shape.NORMAL, 0, 1)] * 3)
    model.rates[:2] = 0, 1e-100
    units, shift = np.array([1e3, 1e-9]), np.array([1.7e12, 0])
    moved = replace(
        with_scale_priors(model, *[Prior(Shape.NORMAL, 0, 1e11)] * 3),
        predictors=model.predictors * units[:, None] + shift[:, None],
        centring=Centring(model.centring.centre * units + shift, True),
        y=model.y * 1e11,
        priors=np.array([Prior(Shape.NORMAL, 0, 3e11 / unit) for unit in [1, *units]]),
    )
    moved.y[:2], moved.predictors[1, :2] = 1e23, 1e12
    first, second = sample(model), sample(moved)
    second.coefficients[..., 1:] *= units
    for part in locations, scales:
        a, b = part(first), part(second) / 1e11
        error = np.hypot(error_of_mean(a), error_of_mean(b))
        assert (np.abs(a.mean(axis=(0, 1)) - b.mean(axis=(0, 1))) < 4.5 * error).all()


@pytest.mark.parametrize("structure", ["", "1|a"])
@pytest.mark.parametrize("gap", [0, 1e-9])
def test_collinear_columns_leave_their_difference_to_the_prior(sample, structure, gap):
    model = simulate(structure)
    x, other = model.predictors
    draws = sample(
        replace(
            model, predictors=np.array([x, x + gap * other]), centring=Centring(np.ones(2), True)
        )
    )
    difference = draws.coefficients[..., 1] - draws.coefficients[..., 2]
    assert_mean(difference, 0)
    assert_mean(difference**2, 2 * 3**2)


@pytest.mark.parametrize("structure", ["", "1|a x|a", "1|a 1|ab", "1|a 1|b"])
@pytest.mark.parametrize("noise", [1e-4, 1e-10])
def test_a_nearly_perfect_fit(sample, structure, noise):
    model, rng = simulate(structure, n=400), np.random.default_rng(2)
    design = dense_design(model)
    truth = rng.normal(size=design.shape[1])
    y = design @ truth + noise * rng.normal(size=400) / np.sqrt(model.weights)
    draws = sample(replace(model, y=y))
    assert draws.sigma.mean() * TO_SD == pytest.approx(noise, rel=0.12)
    assert np.abs(locations(draws).mean(axis=(0, 1)) @ design.T - design @ truth).max() < 2 * noise
    assert min(ess(locations(draws)).min(), ess(scales(draws)).min()) > 800


def test_a_known_sigma_far_above_the_residuals_leaves_the_priors_their_say(sample):
    model = with_scale_priors(simulate(""), Prior(Shape.CONSTANT, 10 / TO_SD))
    design, widths = dense_design(model), np.array([0.1, 1, 5])
    priors = np.array([Prior(Shape.NORMAL, 0, width) for width in widths])
    draws = sample(replace(model, y=design.sum(axis=1), priors=priors))
    information = design.T * model.weights @ design / 10**2
    covariance = np.linalg.inv(information + np.diag(widths**-2.0))
    deviations = draws.coefficients - covariance @ information.sum(axis=1)
    assert_mean(deviations, 0)
    assert_mean(deviations**2, covariance.diagonal())


@pytest.mark.parametrize(
    ("structure", "n", "levels", "sd"),
    [
        ("1|a", 600, 300, 0),
        ("1|a", 600, 300, 4),
        ("1|a", 40, 2, 1),
        ("1|a x|a", 60, 3, 5),
        ("1|a 1|ab", 300, 40, 0),
        ("1|a 1|b 1|ab", 300, 40, 3),
        ("1|a 1|split", 300, 20, 8),
    ],
)
def test_hard_shapes_mix(sample, structure, n, levels, sd):
    draws = sample(simulate(structure, n, levels, sd), tune=1000)
    assert min(ess(locations(draws)).min(), ess(scales(draws)).min()) > 800


@EXACT_ONLY
def test_one_row_to_a_level_mixes(sample):
    test_hard_shapes_mix(sample, "1|a", 300, 300, 1)


def test_blocks_follow_the_nesting():
    assert nested_chains(simulate("1|b 1|ab x|b").groups) == [[1, 0, 2]]
    assert nested_chains(simulate("1|a 1|b 1|ab").groups) == [[2, 0], [2, 1]]
    assert nested_chains(simulate("1|a 1|b 1|c").groups) == [[0], [2], [1]]


@pytest.mark.parametrize("structure", ["", "1|a x|a 1|b"])
def test_a_seed_gives_the_same_draws_on_any_cores(sample, structure):
    first, second, other = (
        sample(simulate(structure), seed, cores=cores) for seed, cores in [(1, 1), (1, 3), (2, 1)]
    )
    np.testing.assert_array_equal(locations(first), locations(second))
    np.testing.assert_array_equal(scales(first), scales(second))
    assert not np.array_equal(first.sigma, other.sigma)


def test_an_interrupt_stops_the_chains(sample):
    shares = []

    def interrupt(share):
        shares.append(share)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):  # the whole run would take hours
        sample(simulate("1|a 1|b", n=200_000), tune=10**7, cores=2, report=interrupt)
    assert len(shares) == 1
    assert 0 <= shares[0] < 0.01
