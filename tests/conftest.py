import os

import pytest
from hypothesis import HealthCheck, settings

from feltalgo import cores

cores.limit_threads()  # Before numpy is imported: test processes run side by side.

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _own_environment(tmp_path_factory, monkeypatch):
    """No test touches the user's own key, and the entry commands' settings end with their test."""
    before = dict(os.environ)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path_factory.getbasetemp() / "config"))
    yield
    os.environ.clear()
    os.environ.update(before)


@pytest.fixture
def by_hand(tmp_path):
    from tests.support import ByHand

    return ByHand(tmp_path)


@pytest.fixture
def refused(capfd):
    """Checks an entry command's result for one clear line, a failing exit and no output. Returns the line."""

    def check(result):
        code, output = result
        message = capfd.readouterr().err
        assert code != 0
        assert message.count("\n") == 1 and "withheld" not in message, message
        assert not output.parent.exists() or not list(output.parent.iterdir())
        return message

    return check
