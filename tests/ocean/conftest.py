import os

import pytest

from feltalgo import ocean
from tests.ocean import tools


class Unavailable(pytest.Module):
    def collect(self):
        if os.environ.get("CI") == "true":
            pytest.fail(tools.missing(), pytrace=False)
        pytest.skip(tools.missing())


def pytest_pycollect_makemodule(module_path, parent):
    if tools.missing():
        return Unavailable.from_parent(parent, path=module_path)
    ocean.require_extra()


@pytest.fixture(scope="session")
def published(tmp_path_factory):
    """A chain, two nodes, the algorithms and three sites, made once."""
    from tests.ocean import local_chain, world

    folder = tmp_path_factory.mktemp("ocean")
    with local_chain.running(folder) as chain:
        made = world.World(chain, folder)
        yield made
        made.close()


@pytest.fixture
def world(published, tmp_path, monkeypatch):
    """The same, with nodes that have run nothing and an analyst who has paid nothing."""
    for name in [name for name in os.environ if name.startswith("FELTALGO_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    monkeypatch.chdir(tmp_path)
    published.reset(tmp_path)
    monkeypatch.setenv("FELTALGO_WALLET_KEY", published.analyst.key.hex())
    return published
