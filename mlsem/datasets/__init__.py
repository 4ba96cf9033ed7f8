"""Two classic data sets, as distributed with lavaan (Rosseel 2012)."""

from importlib import resources

import pandas as pd


def _read(name: str) -> pd.DataFrame:
    with resources.files(__name__).joinpath(name).open("rb") as file:
        return pd.read_csv(file)


def holzinger() -> pd.DataFrame:
    """Return nine mental tests, `x1` to `x9`, of 301 children in two schools.

    From Holzinger, K. and Swineford, F. (1939), A study in factor analysis: the stability of a
    bi-factor solution. Supplementary Educational Monographs 48, University of Chicago Press.
    """
    return _read("holzinger.csv")


def political_democracy() -> pd.DataFrame:
    """Return democracy in 1960 (`y1`-`y4`) and 1965 (`y5`-`y8`) and industry (`x1`-`x3`).

    The rows are 75 developing countries. From Bollen, K. A. (1989), Structural Equations with
    Latent Variables, Wiley.
    """
    return _read("political_democracy.csv")
