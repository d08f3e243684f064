"""The family object."""

from copy import copy, deepcopy
from dataclasses import fields
from typing import Any, ClassVar, Self

import xarray as xr
from bambi import Likelihood, Link, Model
from bambi.families.univariate import UnivariateFamily

from bambi_pzy._bambi.results import prediction
from bambi_pzy.core.weighting.settings import Method, NoiseName, Settings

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
    trust_leverage : bool, default False
        Let a row that is far out in the predictors keep its weight if it fits, as in a designed
        experiment. Rows that do not fit still lose weight. It needs ``method="mm"``.
    adjust : bool, default True
        Fit the adjusted likelihood, whose intervals have their nominal coverage whatever the noise.
        False gives the published model: its own, narrower posterior, one scale for all rows, and
        Laplace predictions.
    noise : {"auto", "laplace", "normal"}, default "auto"
        The likelihood that is fitted under the weights. ``"auto"`` is Laplace, but normal with
        group terms, censoring, truncation or a short scale, where Laplace noise would bias the
        estimates. Under either, predictions and scores use an error law that is learnt from the
        residuals.
    correlated : bool, default True
        Give the effects of one grouping factor, such as the intercepts and slopes of ``(x|g)``, an
        LKJ(2) correlation, reported as ``g_corr``. False makes them independent, as Bambi does.
    quantile : float, optional
        Make ``mu`` this quantile of the good rows, strictly between 0 and 1. Rows in the noise's
        own tails then keep their weight. It takes no group terms, censoring or truncation, and
        needs the default ``method``, ``adjust`` and ``noise``.

    Examples
    --------
    >>> import bambi as bmb, bambi_pzy
    >>> stars = bambi_pzy.load_data("stars_cyg")
    >>> model = bmb.Model("log_light ~ log_te", stars, family=bambi_pzy.PZY(k=3))
    >>> model.family
    PZY(k=3.0, method='mm')
    """

    SUPPORTED_LINKS: ClassVar[dict[str, list[str]]] = {name: [LINKS[name]] for name in LINKS}

    def __init__(
        self,
        *,
        k: float = 2.0,
        method: Method = "mm",
        trust_leverage: bool = False,
        adjust: bool = True,
        noise: NoiseName = "auto",
        correlated: bool = True,
        quantile: float | None = None,
    ) -> None:
        settings = Settings(k, method, trust_leverage, adjust, noise, correlated, quantile)
        # Each model's likelihood is on its design. The graph takes the distribution from there.
        super().__init__("pzy", Likelihood("PZY", ["mu", "sigma"], parent="mu"), LINKS)
        self.__dict__.update(vars(settings))

    @property
    def settings(self) -> Settings:
        """The arguments, checked."""
        return Settings(**{field.name: getattr(self, field.name) for field in fields(Settings)})

    def __str__(self) -> str:
        return f"PZY({self.settings})"

    def for_model(self, link: str | Link | dict[str, str | Link] | None) -> Self:
        """Return a copy for one model, having checked the links that it asks for."""
        asked = {} if link is None else link if isinstance(link, dict) else {"mu": link}
        for name, value in {**self.link, **asked}.items():
            if (given := getattr(value, "name", value)) != LINKS.get(name):
                raise ValueError(
                    f"The link '{given}' cannot be used for '{name}' with the family 'pzy': its "
                    f"weights assume the links {LINKS}. Transform the response instead, as in "
                    "'np.log(y) ~ x'."
                )
        own = copy(self)
        own.default_priors = deepcopy(self.default_priors)
        return own

    def posterior_predictive(
        self, model: Model, posterior: xr.DataTree, random_seed: Any, **kwargs: Any
    ) -> xr.DataArray:
        """Draw responses from the predictive distribution."""
        return prediction.draw(model, posterior, random_seed, **kwargs)

    def log_likelihood(
        self, model: Model, posterior: xr.DataTree, data: Any, **kwargs: Any
    ) -> xr.DataArray:
        """Score new rows by the predictive distribution, and training rows so that LOO does."""
        return prediction.score(model, posterior, data)
