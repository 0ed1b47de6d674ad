"""A selection or a filter that cannot mean what it says is refused."""

import numpy as np
import pandas as pd
import pytest

import feltalgo
from feltalgo.site.filters import Filter
from tests.support import job, run

DAYS = pd.date_range("2020-01-01", periods=200, freq="W")
LEFT = pd.DataFrame({"id": range(200), "seen": DAYS, "year": DAYS.year, "area": ["north", "east"] * 100})
RIGHT = pd.DataFrame({"id": range(200), "y": np.sin(np.arange(200))})


def selecting(where):
    return run(job("Ridge", "y", vertical={"id": "id", "where": where}), [LEFT, RIGHT])


def test_edges_of_the_columns_own_kind_select_its_rows():
    for where in ({"seen": {"from": "2021-01-01"}}, {"year": {"from": 2021}}):
        assert selecting(where).report_["n_rows"] == (DAYS.year >= 2021).sum()


@pytest.mark.parametrize(
    ("where", "words"),
    [
        ({"seen": {"from": 2021}}, "'seen' is a date, and its edges are not"),
        ({"year": {"below": "2022-01-01"}}, "'year' is a number, and its edges are not"),
        ({"area": {"values": ["north", "eats"]}}, "No row has the value 'eats'"),
    ],
)
def test_a_selection_that_would_quietly_take_other_rows(where, words):
    with pytest.raises(feltalgo.FeltError, match=words):
        selecting(where)


@pytest.mark.parametrize(
    ("column", "edges"), [("seen", (2021, 2023)), ("year", ("2020-01-01", "2022-01-01"))]
)
@pytest.mark.parametrize("kind", ["clip", "bin"])
def test_a_filter_that_would_quietly_flatten_its_column(column, edges, kind):
    policy = feltalgo.Policy(single_dataset=True, filters={column: Filter(**{kind: edges})})
    with pytest.raises(feltalgo.FeltError, match="its edges are not"):
        run(job("Mean", column), [LEFT], policy=policy)
