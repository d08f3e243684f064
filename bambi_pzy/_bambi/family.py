"""The family object."""

from copy import copy, deepcopy
from typing import Any, ClassVar, Self

import pymc as pm
import xarray as xr
from bambi import Likelihood, Link, Model
from bambi.families.univariate import UnivariateFamily

from bambi_pzy._bambi import prediction
from bambi_pzy._bambi.design import Design
from bambi_pzy.core.weighting.settings import Method, Settings

LINKS = {"mu": "identity", "sigma": "log"}


class PZY(UnivariateFamily):
    """The Peña-Zamar-Yan family: ``y ~ Laplace(mu, sigma / w)``.

    The weights ``w`` are worked out when the model is made. Each model takes its own copy of the
    family, so one object can serve many models. ``family="pzy"`` means ``family=PZY()``.

    Parameters
    ----------
    k : float, default 2.0
        Weights begin to fall ``k`` median absolute deviations beyond the median distance. A larger
        ``k`` trusts more rows.
    method : {"mm", "quadrant"}, default "mm"
        ``"mm"`` measures residuals from a consistent robust fit. ``"quadrant"`` is the recipe of
        the PyMC gallery, which biases slopes a little towards zero.

    Examples
    --------
    >>> import bambi as bmb, bambi_pzy
    >>> stars = bambi_pzy.load_data("stars_cyg")
    >>> model = bmb.Model("log_light ~ log_te", stars, family=bambi_pzy.PZY(k=3))
    >>> model.family
    PZY(k=3.0, method='mm')
    """

    SUPPORTED_LINKS: ClassVar[dict[str, list[str]]] = {name: [LINKS[name]] for name in LINKS}

    def __init__(self, *, k: float = 2.0, method: Method = "mm") -> None:
        Settings(k, method)
        likelihood = Likelihood("PZY", ["mu", "sigma"], parent="mu", dist=pm.Laplace)
        super().__init__("pzy", likelihood, LINKS)
        self.k = float(k)
        self.method = method
        self.design: Design | None = None

    def __str__(self) -> str:
        return f"PZY(k={self.k}, method={self.method!r})"

    def _for_model(self, link: str | Link | dict[str, str | Link] | None) -> Self:
        """Return a copy for one model, having checked the links that it asks for."""
        Settings(self.k, self.method)
        asked = {} if link is None else link if isinstance(link, dict) else {"mu": link}
        for name, value in {**self.link, **asked}.items():
            if (given := getattr(value, "name", value)) != LINKS.get(name):
                raise ValueError(
                    f"The link '{given}' cannot be used for '{name}' with the family 'pzy': its "
                    f"weights assume the links {LINKS}. Transform the response instead, as in "
                    "'np.log(y) ~ x'."
                )
        own = copy(self)
        own.design, own.default_priors = None, deepcopy(self.default_priors)
        return own

    def transform_backend_kwargs(self, kwargs: dict[str, Any]) -> dict[str, Any]:
        """Give the PyMC graph its scale, ``sigma / w``."""
        assert self.design is not None
        kwargs["b"] = kwargs.pop("sigma") / self.design.weights.weights
        if (response := self.design.response).lower is not None:
            # The same truncated density, without the ratio of two vanishing tails.
            kwargs["mu"] = pm.math.clip(kwargs["mu"], response.lower, response.upper)
        if (side := response.censoring) is not None:
            # Farther beyond its bound, a row's chance is 1 to 17 digits and its gradient overflows.
            gap = side * (kwargs["mu"] - response.y)
            kwargs["mu"] -= side * pm.math.maximum(gap - 40 * kwargs["b"], 0)
        return kwargs

    def posterior_predictive(
        self, model: Model, posterior: xr.DataTree, random_seed: Any, **kwargs: Any
    ) -> xr.DataArray:
        """Draw responses from the predictive distribution."""
        return prediction.draw(model, posterior, kwargs.get("data"), random_seed)

    def log_likelihood(
        self, model: Model, posterior: xr.DataTree, data: Any, **kwargs: Any
    ) -> xr.DataArray:
        """Score new rows by the predictive distribution, and training rows so that LOO does."""
        return prediction.score(model, posterior, data)
