import secrets

import pytest

from tests.service.running import Service


@pytest.fixture(scope="session")
def service(tmp_path_factory):
    """Shared, so a test that sums makes up tables of its own."""
    with Service(tmp_path_factory.mktemp("service") / "data", "--max-file-mib", 2) as running:
        yield running


@pytest.fixture
def client(service):
    """A new client, with the empty store "s"."""
    with service.client(secrets.token_hex(8)) as client:
        client.put("stores/s").raise_for_status()
        yield client
