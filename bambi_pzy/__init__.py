"""The Peña-Zamar-Yan family for Bambi. Importing the package registers ``family="pzy"``."""

from bambi_pzy._bambi import VERSION
from bambi_pzy._bambi.design.advice import PZYWarning
from bambi_pzy._bambi.family import PZY
from bambi_pzy._bambi.install import install
from bambi_pzy.comparison.families import Comparison, compare_families
from bambi_pzy.comparison.refits import refit_loo
from bambi_pzy.comparison.waic import WAIC, waic
from bambi_pzy.core.weighting.result import Weights
from bambi_pzy.datasets import load_data
from bambi_pzy.diagnostics import calibrate, k_sensitivity
from bambi_pzy.plots.fit import plot_fit
from bambi_pzy.plots.residuals import plot_residuals
from bambi_pzy.plots.rows import plot_influence, plot_outlier_map, plot_weights
from bambi_pzy.plots.sensitivity import plot_k_sensitivity
from bambi_pzy.report.result import Summary
from bambi_pzy.report.summary import summary
from bambi_pzy.weights import pzy_weights, weight_table

__all__ = [
    "PZY",
    "WAIC",
    "Comparison",
    "PZYWarning",
    "Summary",
    "Weights",
    "calibrate",
    "compare_families",
    "k_sensitivity",
    "load_data",
    "plot_fit",
    "plot_influence",
    "plot_k_sensitivity",
    "plot_outlier_map",
    "plot_residuals",
    "plot_weights",
    "pzy_weights",
    "refit_loo",
    "summary",
    "waic",
    "weight_table",
]
__version__ = VERSION

install()
