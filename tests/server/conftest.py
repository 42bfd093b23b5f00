import uuid

import pytest

from tests.server.harness import Server


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """One for the whole run. It was given no models, so each test creates its own."""
    with Server(tmp_path_factory.mktemp("server"), options=["--max-body=2"]) as running:
        yield running


@pytest.fixture
def remote(server):
    """A new model on the server, as an admin's notebook has it."""
    with server.open(uuid.uuid4().hex) as model:
        yield model
        model.verify()


@pytest.fixture
def api(remote):
    return f"/api/models/{remote.name}"
