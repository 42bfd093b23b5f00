"""The vault as one encrypted file, with its key in another place.

The file is a header (format, key fingerprint, nonce) and then JSON sealed with AES-256-GCM.
"""

import hashlib
import json
import os
from collections.abc import Mapping
from pathlib import Path

from workbench.errors import StorageError
from workbench.private_files import locked, replace_privately
from workbench.vault.protocol import NO_SECRETS, Secrets, Vault, Watch, check_values, merged

KEY_FILE_VARIABLE = "WORKBENCH_VAULT_KEY_FILE"

_FORMAT = b"WBVAULT1"
_KEY_BYTES = 32
_FINGERPRINT_BYTES = 8
_NONCE_BYTES = 12
_HEADER_BYTES = len(_FORMAT) + _FINGERPRINT_BYTES + _NONCE_BYTES

_Contents = dict[tuple[str, str], Secrets]


class FileVault(Vault):
    def __init__(self, path: str | Path, key_path: str | Path) -> None:
        self.path = Path(path).expanduser().resolve()
        self.key_path = Path(key_path).expanduser().resolve()
        self._last_read: tuple[bytes, _Contents] = (b"", {})

    def __repr__(self) -> str:
        return f"FileVault({str(self.path)!r}, {str(self.key_path)!r})"

    def get(self, model: str, lane: str) -> Mapping[str, str]:
        header, contents = self._last_read
        # Every write has a new nonce, whereas two quick writes can share a size and a time stamp.
        if not header or self._read(_HEADER_BYTES) != header:
            header, contents = self._last_read = self._load()
        return contents.get((model, lane), NO_SECRETS)

    def set(self, model: str, lane: str, secrets: Mapping[str, str | None]) -> None:
        check_values(secrets)
        if not any(secrets.values()) and not self.get(model, lane):
            return
        with locked(self.path):
            _, contents = self._load()
            before = contents.pop((model, lane), NO_SECRETS)
            after = merged(before, secrets)
            if after:
                contents[model, lane] = Secrets(after)
            if after != before:
                replace_privately(self.path, _seal(contents, self._key_for_writing()))

    def watch(self, model: str) -> Watch:
        return _FileWatch(self, model)

    def check(self) -> str:
        header, _ = self._load()
        return f"The file {self.path}" + ("" if header else ", made when a credential is first set")

    def _read(self, size: int = -1) -> bytes | None:
        try:
            with self.path.open("rb", buffering=0) as file:
                return file.read(size)
        except FileNotFoundError:
            return None
        except OSError as error:
            raise self._unreadable(f"{error.strerror}. Check its permissions") from None

    def _load(self) -> tuple[bytes, _Contents]:
        stored = self._read()
        if stored is None:
            return b"", {}

        from cryptography.exceptions import InvalidTag
        from cryptography.hazmat.primitives.ciphers.aead import AESGCM

        damaged = "it is damaged. Restore it from a backup"
        header, sealed = stored[:_HEADER_BYTES], stored[_HEADER_BYTES:]
        if not header.startswith(_FORMAT) or not sealed:
            raise self._unreadable(damaged)
        key = self._key()
        if key is None or not header.startswith(_FORMAT + _fingerprint(key)):
            found = "is missing" if key is None else "is not the one that it was written with"
            raise self._unreadable(
                f"the key {self.key_path} {found}. Restore the key or name it in "
                f"{KEY_FILE_VARIABLE}"
            )
        try:
            rows = json.loads(AESGCM(key).decrypt(header[-_NONCE_BYTES:], sealed, header))
        except InvalidTag:
            raise self._unreadable(damaged) from None
        return header, {(model, lane): Secrets(values) for model, lane, values in rows}

    def _unreadable(self, cause_and_cure: str) -> StorageError:
        return StorageError(
            f"The vault {self.path} cannot be opened: {cause_and_cure}, or else move the vault "
            "aside and set the credentials again.",
            path=str(self.path),
        )

    def _key(self) -> bytes | None:
        try:
            key = bytes.fromhex(self.key_path.read_text("ascii"))
        except FileNotFoundError:
            return None
        except OSError as error:
            raise StorageError(
                f"The vault key {self.key_path} cannot be read: {error.strerror}. Check its "
                f"permissions, or name another file in {KEY_FILE_VARIABLE}.",
                path=str(self.key_path),
            ) from None
        except ValueError:
            key = b""
        if len(key) != _KEY_BYTES:
            raise StorageError(
                f"The vault key {self.key_path} is damaged: it should hold {2 * _KEY_BYTES} "
                f"hexadecimal digits. Restore it, or name the right file in {KEY_FILE_VARIABLE}.",
                path=str(self.key_path),
            )
        return key

    def _key_for_writing(self) -> bytes:
        if key := self._key():
            return key
        # Vaults in several homes share one key, so the vault's own lock does not cover this.
        with locked(self.key_path):
            if not (key := self._key()):
                key = os.urandom(_KEY_BYTES)
                replace_privately(self.key_path, f"{key.hex()}\n".encode())
            return key


class _FileWatch:
    """Reading a local file's header is quick enough to do every time."""

    def __init__(self, vault: FileVault, model: str) -> None:
        self._vault, self._model = vault, model

    def get(self, lane: str) -> Mapping[str, str]:
        return self._vault.get(self._model, lane)

    def close(self) -> None:
        pass


def _fingerprint(key: bytes) -> bytes:
    return hashlib.sha256(_FORMAT + key).digest()[:_FINGERPRINT_BYTES]


def _seal(contents: _Contents, key: bytes) -> bytes:
    from cryptography.hazmat.primitives.ciphers.aead import AESGCM

    rows = [[model, lane, dict(secrets)] for (model, lane), secrets in contents.items()]
    nonce = os.urandom(_NONCE_BYTES)
    header = _FORMAT + _fingerprint(key) + nonce
    return header + AESGCM(key).encrypt(nonce, json.dumps(rows).encode(), header)
