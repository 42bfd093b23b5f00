import signal
import socket
from contextlib import contextmanager

import pytest

import workbench as wb
from tests.http.conftest import serve  # noqa: F401
from tests.vault.conftest import ROOT_TOKEN, eventually
from workbench.home import home
from workbench.vault import FileVault, default_vault
from workbench.vault.openbao import OpenBaoVault

SECRET = "sk-planted-9f8e7d6c5b4a"

# hvac's patch() warns of a default that it relies on itself.
pytestmark = pytest.mark.filterwarnings("ignore:The raise_on_deleted_version")


@pytest.fixture(autouse=True)
def no_settings_of_the_users(monkeypatch):
    for family in ("BAO", "VAULT"):
        for name in ("ADDR", "TOKEN", "NAMESPACE", "CACERT"):
            monkeypatch.delenv(f"{family}_{name}", raising=False)
    for name in ("TOKEN_FILE", "MOUNT", "PATH"):
        monkeypatch.delenv(f"WORKBENCH_VAULT_{name}", raising=False)


@pytest.fixture
def token_file(bao, folder, tmp_path, monkeypatch, quick_refresh):
    """With this fixture, models keep their credentials on the server."""
    path = tmp_path / "token"
    path.write_text(bao.token(folder) + "\n")
    monkeypatch.setenv("WORKBENCH_VAULT", "openbao")
    monkeypatch.setenv("BAO_ADDR", bao.url)
    monkeypatch.setenv("WORKBENCH_VAULT_PATH", folder)
    monkeypatch.setenv("WORKBENCH_VAULT_TOKEN_FILE", str(path))
    return path


@pytest.fixture
def shop(serve):  # noqa: F811
    return serve()


@pytest.fixture
def lane(token_file, model, shop):
    http = {"url": shop.url, "headers": {"X-Key": "${credentials.KEY}"}}
    lane = model.lane("ask", reads="in", http=http, writes="out")
    lane.set_credentials(KEY=SECRET)
    return lane.start()


def entry_of(bao, folder):
    [name] = bao.root.secrets.kv.v2.list_secrets(folder)["data"]["keys"]
    return f"{folder}/{name}"


def test_a_lane_sends_a_secret_from_the_server_and_follows_its_rotation(
    lane, model, shop, bao, folder
):
    model["in"].put({})
    model.settle()
    assert shop.only_request.headers["x-key"] == SECRET
    assert not (home() / "secrets.vault").exists()

    bao.root.secrets.kv.v2.patch(entry_of(bao, folder), {"ask/KEY": 123456})

    def rotated():
        model["in"].put({})
        model.settle()
        return shop.requests[-1].headers["x-key"] == "123456"

    eventually(rotated)


@contextmanager
def sealed(bao, token_file):
    bao.root.sys.seal()
    try:
        yield "is sealed"
    finally:
        bao.root.sys.submit_unseal_key(bao.unseal_key)


@contextmanager
def frozen(bao, token_file):
    bao.process.send_signal(signal.SIGSTOP)
    try:
        yield "cannot be reached"
    finally:
        bao.process.send_signal(signal.SIGCONT)


@contextmanager
def revoked(bao, token_file):
    bao.root.auth.token.revoke(token_file.read_text().strip())
    yield "rejected the token"
    token_file.write_text(ROOT_TOKEN)


@pytest.mark.parametrize("outage", [sealed, frozen, revoked])
def test_in_an_outage_tokens_wait_and_the_lane_resumes_by_itself(
    lane, model, shop, bao, token_file, outage
):
    model.lane("free", reads="other", http=shop.url, writes="done").start()
    with outage(bao, token_file) as cause:
        eventually(lambda: not model.readiness().set_index("lane").ready["ask"])
        model["in"].put({})
        model["other"].put({})
        eventually(model["done"].count)

        assert cause in lane.diagnose().message
        assert model["in"].count() == 1

    eventually(model["out"].count)
    assert list(model.fires().status) == ["succeeded"] * 2


def test_fires_go_on_while_a_refresh_hangs(token_file, bao, shop, tmp_path, monkeypatch):
    monkeypatch.setattr("workbench.vault.openbao.TIMEOUT_SECONDS", 600)
    monkeypatch.setattr("workbench.vault.polling.STALE_SECONDS", 600)
    with wb.open(tmp_path / "m.db") as model:
        lane = model.lane("ask", reads="in", http=shop.url + "/${credentials.KEY}", writes="out")
        lane.start().set_credentials(KEY=SECRET)
        with frozen(bao, token_file):
            model["in"].put([{}] * 20)
            assert model.settle(60).done == 20

            monkeypatch.setattr("workbench.vault.polling.STALE_SECONDS", 0)
            assert "not answered lately" in model.readiness().why[0]


def test_a_lane_is_not_removed_while_its_credentials_cannot_be(lane, model, bao, token_file):
    with sealed(bao, token_file), pytest.raises(wb.StorageError, match="sealed"):
        lane.remove()

    assert "ask" in model


def test_no_old_version_stays_readable(lane, bao, folder):
    engine, path = bao.root.secrets.kv.v2, entry_of(bao, folder)
    engine.patch(path, {"ask/KEY": "rotated-by-hand"})
    engine.delete_latest_version_of_secret(path)
    lane.set_credentials(KEY="third")
    lane.remove()

    versions = engine.read_secret_metadata(path)["data"]["versions"]
    assert [number for number, about in versions.items() if not about["destroyed"]] == ["4"]
    assert engine.read_secret_version(path, raise_on_deleted_version=True)["data"]["data"] == {}


def test_an_engine_that_is_missing_or_of_version_1_is_refused(bao, folder):
    vault = OpenBaoVault(bao.url, ROOT_TOKEN, mount=folder)
    with pytest.raises(wb.StorageError, match="no KV version 2 engine"):
        vault.get("m", "lane")
    with pytest.raises(wb.StorageError, match="no KV version 2 engine"):
        vault.check()

    bao.root.sys.enable_secrets_engine("kv", folder, options={"version": "1"})
    with pytest.raises(wb.StorageError, match="no KV version 2 engine"):
        vault.set("m", "lane", {"A": SECRET})


@pytest.mark.parametrize("reply", [(200, "<html>"), (200, {}), (404, "Not found"), (500, SECRET)])
def test_some_other_server_never_passes_for_an_empty_vault(shop, reply):
    shop.replies(reply)
    with pytest.raises(wb.StorageError) as failure:
        OpenBaoVault(shop.url, "token").get("m", "lane")

    assert SECRET not in str(failure.value)


def test_a_model_opens_though_its_vault_is_unreachable(monkeypatch):
    with socket.socket() as refusing:
        refusing.bind(("127.0.0.1", 0))
        monkeypatch.setenv("WORKBENCH_VAULT", "openbao")
        monkeypatch.setenv("BAO_ADDR", f"http://127.0.0.1:{refusing.getsockname()[1]}")
        monkeypatch.setenv("BAO_TOKEN", "token")
        with wb.open() as model:
            lane = model.lane("move", reads="in", writes="out")
            with pytest.raises(wb.StorageError, match="cannot be reached"):
                lane.set_credentials(KEY=SECRET)


def test_only_the_setting_chooses_it_and_a_token_goes_only_to_its_own_server(shop, monkeypatch):
    monkeypatch.setenv("VAULT_ADDR", shop.url + "/other")
    monkeypatch.setenv("VAULT_TOKEN", SECRET)
    monkeypatch.setenv("BAO_ADDR", shop.url)
    assert isinstance(default_vault(home()), FileVault)

    monkeypatch.setenv("WORKBENCH_VAULT", "openbao")
    with pytest.raises(wb.StorageError, match="needs a token"):
        default_vault(home()).check()
    monkeypatch.setenv("BAO_TOKEN", f"{SECRET}\nsecond line")
    with pytest.raises(wb.StorageError, match="on one line") as failure:
        default_vault(home()).check()
    assert SECRET not in str(failure.value)
    assert not shop.requests


@pytest.mark.parametrize(
    ("kind", "cause"), [("bao", "'file' or 'openbao'"), ("openbao", "BAO_ADDR")]
)
def test_a_wrong_setting_never_falls_back_to_the_file(monkeypatch, kind, cause):
    monkeypatch.setenv("WORKBENCH_VAULT", kind)
    with pytest.raises(wb.Invalid, match=cause):
        wb.open("m")


def test_a_command_waits_out_an_outage_and_then_gets_its_credentials(lane, token_file, model, bao):
    lane.stop()
    command = model.lane("run", reads="in", command=["printenv", "KEY"], writes="out")
    command.start().set_credentials(KEY=SECRET)
    with sealed(bao, token_file):
        eventually(lambda: not model.readiness().set_index("lane").ready["ask"])
        model["in"].put({})
        eventually(lambda: "is sealed" in command.diagnose().message)

    eventually(model["out"].count)
    assert list(model.fires().status) == ["succeeded"]
    assert model["out"].query()[0].data["stdout"] == "[redacted]\n"
