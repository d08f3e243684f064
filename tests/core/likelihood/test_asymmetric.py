"""The noise of a quantile, against SciPy's."""

import numpy as np
import pytest
from scipy import stats

from bambi_pzy.core.likelihood.asymmetric import AsymmetricLaplace
from bambi_pzy.core.likelihood.noise import SIGMA_TO_SD


@pytest.mark.parametrize("q", [0.02, 0.5, 0.75, 0.95])
def test_density_and_score_are_scipys(q):
    noise, errors = AsymmetricLaplace(q), np.linspace(-9, 9, 40)
    scale = stats.norm.pdf(stats.norm.ppf(q)) * SIGMA_TO_SD / np.sqrt(q * (1 - q))
    oracle = stats.laplace_asymmetric(np.sqrt(q / (1 - q)), scale=scale)
    assert oracle.cdf(0) == pytest.approx(q)
    np.testing.assert_allclose(noise.log_pdf(errors), oracle.logpdf(errors))
    slopes = (oracle.logpdf(errors - 1e-4) - oracle.logpdf(errors + 1e-4)) / 2e-4
    np.testing.assert_allclose(noise.score(errors), slopes, rtol=1e-6)


@pytest.mark.parametrize("q", [0.1, 0.5, 0.95])
def test_sigma_is_the_mean_absolute_deviation_of_normal_noise(q):
    noise, values = AsymmetricLaplace(q), stats.norm.ppf((np.arange(20_000) + 0.5) / 20_000)
    errors = values - noise.centre(values, np.ones(len(values)))
    assert np.mean(errors < 0) == pytest.approx(q, abs=1e-4)
    assert np.mean(errors * noise.score(errors)) == pytest.approx(np.abs(values).mean(), rel=1e-3)
