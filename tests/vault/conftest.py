"""A real server that speaks the API: OpenBao, or the Vault that it was forked from."""

import os
import re
import shutil
import socket
import subprocess
import time
import uuid

import pytest

from workbench.vault import FileVault

ROOT_TOKEN = "root-token-of-the-tests"


def eventually(condition):
    deadline = time.monotonic() + 90
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return found


class DevServer:
    def __init__(self, program, folder):
        import hvac

        with socket.create_server(("127.0.0.1", 0)) as probe:
            address = f"127.0.0.1:{probe.getsockname()[1]}"
        self.url, log = f"http://{address}", folder / "log"
        options = [f"-dev-listen-address={address}", f"-dev-root-token-id={ROOT_TOKEN}"]
        with log.open("wb") as output:
            self.process = subprocess.Popen(
                [program, "server", "-dev", "-dev-no-store-token", *options],
                env={"HOME": str(folder)},
                stdout=output,
                stderr=output,
            )
        started = eventually(
            lambda: re.search(r"Unseal Key: (\S+)\s", log.read_text()) or self.process.poll()
        )
        assert self.process.poll() is None, log.read_text()
        self.unseal_key = started[1]
        self.root = hvac.Client(self.url, ROOT_TOKEN)

    def token(self, folder):
        """With no more than the policy in the manual."""
        rights = {"data": ["create", "read", "update"], "metadata": ["read"], "destroy": ["update"]}
        paths = {f"secret/{kind}/{folder}/*": {"capabilities": may} for kind, may in rights.items()}
        self.root.sys.create_or_update_policy(folder, {"path": paths})
        made = self.root.auth.token.create(policies=[folder], no_default_policy=True)
        return made["auth"]["client_token"]


@pytest.fixture(scope="session")
def bao(tmp_path_factory):
    if not (program := shutil.which("bao") or shutil.which("vault")):
        refuse = pytest.fail if os.environ.get("CI") else pytest.skip
        refuse("OpenBao is not installed: neither `bao` nor `vault` is on PATH.")
    server = DevServer(program, tmp_path_factory.mktemp("bao"))
    yield server
    server.process.kill()
    server.process.wait()


@pytest.fixture
def folder():
    return uuid.uuid4().hex


@pytest.fixture
def quick_refresh(monkeypatch):
    monkeypatch.setattr("workbench.vault.polling.REFRESH_SECONDS", 0.05)


@pytest.fixture(params=["file", "openbao"])
def open_vault(request, tmp_path, folder, quick_refresh):
    """Each call opens the same vault, as another process would."""
    if request.param == "file":
        return lambda: FileVault(tmp_path / "secrets.vault", tmp_path / "vault.key")
    from workbench.vault.openbao import OpenBaoVault

    server = request.getfixturevalue("bao")
    token = server.token(folder)
    return lambda: OpenBaoVault(server.url, token, folder=folder)
