"""The Peña-Zamar-Yan family for Bambi. Importing the package registers ``family="pzy"``."""

from bambi_pzy._bambi.advice import PZYWarning
from bambi_pzy._bambi.family import PZY
from bambi_pzy._bambi.fast import VERSION
from bambi_pzy._bambi.install import install
from bambi_pzy.comparison import WAIC, Comparison, compare_families, refit_loo, waic
from bambi_pzy.core.weighting.weights import Weights
from bambi_pzy.datasets import load_data
from bambi_pzy.weights import pzy_weights, weight_table

__version__ = VERSION
install()
