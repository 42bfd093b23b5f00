import os
import uuid
from unittest.mock import patch

import pytest

import workbench as wb
from tests.commands.stage import Stage


@pytest.fixture(scope="session")
def shared_env(tmp_path_factory):
    """An executor keeps the home and vault that it started with, so a shared one needs its own."""
    folder = tmp_path_factory.mktemp("commands")
    return {
        "WORKBENCH_HOME": str(folder / "home"),
        "WORKBENCH_VAULT_KEY_FILE": str(folder / "key" / "vault.key"),
        "ANTHROPIC_API_KEY": "the-runners-own-key",
    }


@pytest.fixture(scope="session")
def shared_models(shared_env, tmp_path_factory):
    """One model for each store, whose executor starts once."""
    models = {}

    def on(store, request):
        if store not in models:
            if store == "sqlite":
                models[store] = wb.open(tmp_path_factory.mktemp("shared") / "model.db")
            else:
                url = request.getfixturevalue("postgres").url
                models[store] = wb.open(url, name=uuid.uuid4().hex)
            models[store].lane("warm", reads="never", command=["true"]).start()
        return models[store]

    yield on
    for model in models.values():
        model.close()


def _stage(store, request, shared_models, shared_env, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with patch.dict(os.environ, shared_env):
        stage = Stage(shared_models(store, request))
        stage.wait_for_executor()
        yield stage
        stage.clear()


@pytest.fixture
def stage(request, shared_models, shared_env, tmp_path, monkeypatch):
    yield from _stage("sqlite", request, shared_models, shared_env, tmp_path, monkeypatch)


@pytest.fixture(params=["sqlite", "postgres"])
def each_stage(request, shared_models, shared_env, tmp_path, monkeypatch):
    yield from _stage(request.param, request, shared_models, shared_env, tmp_path, monkeypatch)
    shared_models(request.param, request).verify()
