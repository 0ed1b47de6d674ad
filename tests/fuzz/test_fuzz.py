"""The first cases of each target. `python -m tests.fuzz` goes on from them for ten minutes."""

import pytest

from feltalgo.errors import FeltError
from tests.fuzz.harness import fuzz
from tests.fuzz.targets import TARGETS

CASES = {"keys": 1000, "policies": 2000, "jobs": 2000}


@pytest.mark.parametrize("name", TARGETS)
def test_any_input_ends_in_a_result_or_our_own_error(name, tmp_path):
    endings, faults = fuzz(TARGETS[name](tmp_path), range(CASES.get(name, 300)))
    assert not faults
    # Cases that all stop at the first check would show nothing.
    assert min(endings["results"], endings["refusals"]) > endings.total() / 50


@pytest.mark.parametrize("fault", [KeyError("a"), FeltError("two\nlines")])
def test_the_harness_reports_any_other_ending(fault):
    def case(random):
        raise fault

    endings, faults = fuzz(case, range(5, 8))
    assert endings == {"faults": 3} and list(faults.values()) == [5]
