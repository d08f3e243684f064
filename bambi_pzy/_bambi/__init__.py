"""The adapter: the only part of the package that imports Bambi, PyMC or formulae."""

from importlib.metadata import version

import bambi

if not bambi.__version__.startswith("0.22."):
    raise ImportError(
        f"bambi_pzy works with Bambi 0.22, but Bambi {bambi.__version__} is installed. "
        "Run: pip install 'bambi>=0.22,<0.23'"
    )

Model = bambi.Model
VERSION = version("bambi_pzy")
