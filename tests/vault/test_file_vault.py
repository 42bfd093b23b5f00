import os
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from workbench.errors import StorageError
from workbench.vault import FileVault, default_vault

SECRET = "sk-planted-9f8e7d6c5b4a"


@pytest.fixture
def vault(tmp_path):
    return FileVault(tmp_path / "home" / "secrets.vault", tmp_path / "keys" / "vault.key")


def reopened(vault):
    return FileVault(vault.path, vault.key_path)


def start_python(vault, code):
    opening = (
        "import sys; from workbench.vault import FileVault; "
        f"vault = FileVault({str(vault.path)!r}, {str(vault.key_path)!r})\n"
    )
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    return subprocess.Popen([sys.executable, "-c", opening + code], env=environment)


def test_an_unused_vault_makes_no_file_and_loads_no_cryptography(vault, tmp_path):
    code = (
        "vault.get('m', 'l'); vault.forget('m', 'l'); vault.set('m', 'l', {'A': None})\n"
        "assert 'cryptography' not in sys.modules"
    )

    assert start_python(vault, code).wait() == 0
    assert not vault.path.parent.exists()
    assert not vault.key_path.parent.exists()


def test_no_file_or_repr_shows_a_secret(vault, tmp_path):
    vault.set("m", "lane", {"TOKEN": SECRET})
    shown = f"{vault!r} {vault.get('m', 'lane')!r} {vault.get('m', 'lane').values()!r}"

    assert "TOKEN" in shown
    assert SECRET not in shown
    assert SECRET.encode() not in vault.path.read_bytes() + vault.key_path.read_bytes()


@pytest.mark.skipif(os.name != "posix", reason="permission bits are POSIX")
def test_only_the_owner_can_read_the_vault_and_its_key(vault):
    vault.set("m", "lane", {"TOKEN": SECRET})

    for path in (vault.path, vault.key_path, vault.key_path.parent):
        assert stat.S_IMODE(path.stat().st_mode) & 0o077 == 0


def test_writers_in_several_processes_and_threads_lose_nothing(vault):
    code = "for n in range(10): vault.set('m', 'lane', {f'p%d-{n}': 'value'})"
    processes = [start_python(vault, code % number) for number in range(3)]
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(lambda n: vault.set("m", "lane", {f"t{n}": "value"}), range(20)))

    assert [process.wait() for process in processes] == [0, 0, 0]
    assert len(vault.get("m", "lane")) == 50


def test_vaults_that_start_at_once_agree_on_one_key(tmp_path):
    vaults = [FileVault(tmp_path / f"{n}.vault", tmp_path / "vault.key") for n in range(6)]
    with ThreadPoolExecutor(6) as threads:
        list(threads.map(lambda vault: vault.set("m", "lane", {"A": SECRET}), vaults))

    assert all(reopened(vault).get("m", "lane") == {"A": SECRET} for vault in vaults)


def flip_last_byte(path):
    content = path.read_bytes()
    path.write_bytes(content[:-1] + bytes([content[-1] ^ 1]))


@pytest.mark.parametrize(
    ("harm", "cause"),
    [
        (lambda vault: vault.key_path.unlink(), "key .* is missing"),
        (lambda vault: vault.key_path.write_text("ab" * 32), "not the one"),
        (lambda vault: vault.key_path.write_text("not a key"), "key .* is damaged"),
        (lambda vault: vault.path.write_bytes(b""), "it is damaged"),
        (lambda vault: vault.path.write_bytes(vault.path.read_bytes()[:31]), "it is damaged"),
        (lambda vault: flip_last_byte(vault.path), "it is damaged"),
    ],
)
def test_a_vault_that_cannot_be_opened_says_why_and_is_never_overwritten(vault, harm, cause):
    vault.set("m", "lane", {"TOKEN": SECRET})
    vault.get("m", "lane")
    harm(vault)

    def files():
        return [path.exists() and path.read_bytes() for path in (vault.path, vault.key_path)]

    before = files()
    with pytest.raises(StorageError, match=cause):
        reopened(vault).get("m", "lane")
    with pytest.raises(StorageError, match=cause):
        vault.set("m", "other", {"A": "one"})
    assert files() == before


def test_a_failed_write_keeps_the_earlier_credentials(vault, monkeypatch):
    def full_disk(descriptor):
        raise OSError(28, "No space left on device")

    vault.set("m", "lane", {"A": "one"})
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full_disk)
        with pytest.raises(StorageError, match="No space left"):
            vault.set("m", "lane", {"A": "two"})

    assert vault.get("m", "lane") == {"A": "one"}
    assert not list(vault.path.parent.glob(".*"))


def test_the_default_key_lies_outside_the_home_unless_the_environment_names_one(
    tmp_path, monkeypatch
):
    monkeypatch.delenv("WORKBENCH_VAULT_KEY_FILE", raising=False)
    vault = default_vault(tmp_path)
    assert vault.path.is_relative_to(tmp_path)
    assert not vault.key_path.is_relative_to(tmp_path)

    monkeypatch.setenv("WORKBENCH_VAULT_KEY_FILE", str(tmp_path / "mine.key"))
    assert default_vault(tmp_path).key_path == tmp_path / "mine.key"
