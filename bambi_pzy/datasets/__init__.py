"""Classic data sets of robust regression."""

from importlib.resources import files

import pandas as pd

NAMES = ("animals", "stars_cyg", "hbk", "hills", "engel")


def load_data(name: str) -> pd.DataFrame:
    """Load a bundled data set.

    Parameters
    ----------
    name : {"animals", "stars_cyg", "hbk", "hills", "engel"}
        ``"animals"`` has the ``species``, ``body`` (kg) and ``brain`` (g) of 28 land animals,
        three of them dinosaurs. ``"stars_cyg"`` has the log temperature ``log_te`` and log
        luminosity ``log_light`` of 47 stars, four of them giants. ``"hbk"`` has 75 artificial rows
        of ``X1``, ``X2``, ``X3`` and ``Y``: ten bad leverage points, then four good ones.
        ``"hills"`` has the ``dist`` (miles), ``climb`` (feet) and record ``time`` (minutes) in 1984
        of each ``race`` of 35 in the Scottish hills. ``"engel"`` has the yearly ``income`` and
        food expenditure ``foodexp``, in francs, of 235 Belgian working-class households.

    Returns
    -------
    pandas.DataFrame

    Examples
    --------
    >>> import bambi_pzy
    >>> bambi_pzy.load_data("stars_cyg").shape
    (47, 2)
    """
    if name not in NAMES:
        raise ValueError(f"'name' must be one of {NAMES}, got {name!r}.")
    with files(__name__).joinpath(f"{name}.csv").open(encoding="utf-8") as file:
        return pd.read_csv(file)
