import pytest

from tests.mcp_server.agent import over_http
from tests.server.harness import Server

MODELS = ("journey", "walk", "tools", "patterns", "shared", "minds")


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    no_llm = dict.fromkeys(("ANTHROPIC_API_KEY", "OPENAI_API_KEY", "OLLAMA_API_KEY"), "")
    with Server(tmp_path_factory.mktemp("served") / "home", *MODELS, env=no_llm) as running:
        yield running


@pytest.fixture(scope="session")
def agent(server):
    """An admin with every tool, on a model that the tests share."""
    credential = server.credential("admin", ["tools"], name="agent")
    with over_http(server.url, credential, "catalog=full") as connected:
        yield connected
