import numpy as np
import pandas as pd
import pytest

from tests.support import public


@pytest.fixture(scope="session")
def birds():
    """Text, gaps, a boolean with gaps, a date, and a number that is taken as a category."""
    table = public("palmerpenguins", "penguins").dropna(subset="body_mass_g").reset_index(drop=True)
    random = np.random.default_rng(0)
    table["ringed"] = pd.Series(random.random(len(table)) < 0.4, dtype=object).mask(table.index % 9 == 0)
    table["seen"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(random.integers(0, 900, len(table)), "D")
    return table
