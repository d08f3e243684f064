import bambi as bmb
import matplotlib.pyplot as plt
import pytest

import bambi_pzy

plt.switch_backend("agg")


@pytest.fixture(params=["mm", "quadrant"])
def family(request):
    return bambi_pzy.PZY(method=request.param)


@pytest.fixture
def stars():
    return bambi_pzy.load_data("stars_cyg")


@pytest.fixture
def model(stars):
    return bmb.Model("log_light ~ log_te", stars, family="pzy")


@pytest.fixture
def idata(model):
    return model.fit(random_seed=1)


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")
