"""The vault on an OpenBao server, in a KV version 2 engine.

A model is one entry, whose keys are LANE/NAME, so one request refreshes all of its lanes.
"""

import json
import os
import random
import re
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from hashlib import sha256
from pathlib import Path
from typing import Any, Self
from urllib.parse import quote, unquote
from weakref import WeakKeyDictionary

import hvac
import requests
from hvac import exceptions

from workbench.errors import Invalid, StorageError
from workbench.vault.polling import PolledWatch
from workbench.vault.protocol import NO_SECRETS, Secrets, Vault, Watch, check_values, merged

TOKEN_FILE_VARIABLE = "WORKBENCH_VAULT_TOKEN_FILE"
TIMEOUT_SECONDS = 3
CONTENDED_SECONDS = 20


class OpenBaoVault(Vault):
    def __init__(
        self,
        url: str,
        token: str | Path,
        *,
        mount: str = "secret",
        folder: str = "net-workbench",
        namespace: str | None = None,
        certificates: str | None = None,
    ) -> None:
        """A token in a file is read for each request, so that it can be replaced."""
        self.url, self.mount, self.folder = url.rstrip("/"), mount.strip("/"), folder.strip("/")
        self._token = token
        # With no token at all, hvac would send one that it found lying about.
        self._client = hvac.Client(
            self.url, "", verify=certificates or True, timeout=TIMEOUT_SECONDS, namespace=namespace
        )
        self._entries = self._client.secrets.kv.v2
        self._watches: WeakKeyDictionary[PolledWatch, str] = WeakKeyDictionary()

    @classmethod
    def from_environment(cls) -> Self:
        # One family of variables or the other: a token is never sent to the other's server.
        family = "BAO" if os.environ.get("BAO_ADDR") else "VAULT"
        url, token, namespace, certificates = (
            os.environ.get(f"{family}_{name}", "").strip()
            for name in ("ADDR", "TOKEN", "NAMESPACE", "CACERT")
        )
        if not re.fullmatch(r"https?://[^\s@?#/][^\s@?#]*", url):
            raise Invalid(
                "WORKBENCH_VAULT=openbao needs the server's address in BAO_ADDR, such as "
                "https://bao.example:8200, with no user or password in it."
            )
        token_file = os.environ.get(TOKEN_FILE_VARIABLE)
        return cls(
            url,
            Path(token_file).expanduser() if token_file else token,
            mount=os.environ.get("WORKBENCH_VAULT_MOUNT") or "secret",
            folder=os.environ.get("WORKBENCH_VAULT_PATH") or "net-workbench",
            namespace=namespace or None,
            certificates=certificates,
        )

    def __repr__(self) -> str:
        return f"<OpenBaoVault {self.url}, {self.mount}/{self.folder}>"

    def path_of(self, model: str) -> str:
        return f"{self.folder}/{sha256(model.encode()).hexdigest()[:24]}"

    def get(self, model: str, lane: str) -> Mapping[str, str]:
        return self._lanes(model).get(lane, NO_SECRETS)

    def watch(self, model: str) -> Watch:
        watch = PolledWatch(lambda: self._lanes(model))
        self._watches[watch] = model
        return watch

    def set(self, model: str, lane: str, secrets: Mapping[str, str | None]) -> None:
        check_values(secrets)
        changes = {f"{lane}/{quote(name, safe='')}": value for name, value in secrets.items()}
        path = self.path_of(model)
        try:
            with self._asking():
                self._check_engine()
                self._destroy_before(path, self._change(path, changes))
        finally:
            for watch, watched in list(self._watches.items()):
                if watched == model:
                    watch.refresh()

    def check(self) -> str:
        with self._asking():
            self._check_engine()
        return f"OpenBao at {self.url}, under {self.mount}/{self.folder}"

    def _lanes(self, model: str) -> dict[str, Secrets]:
        lanes: dict[str, dict[str, str]] = defaultdict(dict)
        with self._asking():
            for key, value in self._read(self.path_of(model))[0].items():
                lane, _, name = key.rpartition("/")
                if value not in (None, ""):
                    # Someone who edits the entry by hand may write a PIN as a number.
                    text = value if isinstance(value, str) else json.dumps(value)
                    lanes[lane][unquote(name)] = text
        return {lane: Secrets(values) for lane, values in lanes.items()}

    def _read(self, path: str) -> tuple[dict[str, Any], int]:
        """The entry and its version, which is 0 if it was never written."""
        try:
            reply: Any = self._entries.read_secret_version(
                path, mount_point=self.mount, raise_on_deleted_version=True
            )
        except exceptions.InvalidPath as missing:
            reply = missing.json or {}
            if reply.get("errors") == []:
                return {}, 0
            if not reply.get("data"):  # a deleted entry still has a version
                raise
        return reply["data"]["data"] or {}, reply["data"]["metadata"]["version"]

    def _change(self, path: str, changes: Mapping[str, str | None]) -> int:
        """Gives the version that holds the changes. Starts over if another writer got in first."""
        deadline = time.monotonic() + CONTENDED_SECONDS
        while True:
            before, version = self._read(path)
            if (after := merged(before, changes)) == before:
                return version
            try:
                self._entries.create_or_update_secret(path, after, version, self.mount)
                return version + 1
            except exceptions.InvalidRequest as refusal:
                if "check-and-set" not in str(refusal) or time.monotonic() > deadline:
                    raise
            time.sleep(random.uniform(0, 0.05))

    def _destroy_before(self, path: str, version: int) -> None:
        """An entry's own max_versions would not do: a higher one on the engine overrides it."""
        if version > 1:
            versions = self._entries.read_secret_metadata(path, self.mount)["data"]["versions"]
            kept = (int(number) for number, about in versions.items() if not about["destroyed"])
            if old := [number for number in kept if number < version]:
                self._entries.destroy_secret_versions(path, old, self.mount)

    def _check_engine(self) -> None:
        """Version 1 would take our writes, with no check-and-set, and store them askew."""
        self._read(self.path_of(""))  # the next request takes a missing engine for a bad token
        about = self._client.adapter.get(f"/v1/sys/internal/ui/mounts/{self.mount}")["data"]
        if about["type"] != "kv" or (about["options"] or {}).get("version") != "2":
            raise self._no_engine()

    def _current_token(self) -> str:
        try:
            given = self._token
            token = (given.read_text("utf-8-sig") if isinstance(given, Path) else given).strip()
        except (OSError, UnicodeError):
            raise self._failure(
                f"needs a token, and {self._token} cannot be read. Check {TOKEN_FILE_VARIABLE}"
            ) from None
        if not re.fullmatch(r"[!-~]+", token):
            raise self._failure(
                f"needs a token, on one line. Set BAO_TOKEN (VAULT_TOKEN with VAULT_ADDR), or "
                f"name a file in {TOKEN_FILE_VARIABLE}"
            )
        return token

    @contextmanager
    def _asking(self) -> Iterator[None]:
        """No message quotes a reply or a request, since either may hold a secret."""
        self._client.token = self._current_token()
        try:
            yield
        except (exceptions.Forbidden, exceptions.Unauthorized):
            raise self._failure(
                "rejected the token. Replace it if it has expired, or check that its policy "
                f"covers {self.mount}/data/{self.folder}/*, and likewise metadata and destroy"
            ) from None
        except exceptions.VaultDown:
            raise self._failure("is sealed or down. Unseal or start it") from None
        except exceptions.InvalidPath:
            raise self._no_engine() from None
        except exceptions.VaultError as error:
            raise self._failure(f"answered {type(error).__name__}. See its log") from None
        except requests.exceptions.SSLError:
            raise self._failure(
                "has no certificate that this machine trusts. Name its CA's file in BAO_CACERT"
            ) from None
        except (OSError, ValueError):
            raise self._failure(
                "cannot be reached. Start it, or check BAO_ADDR and BAO_CACERT"
            ) from None
        except (LookupError, TypeError, AttributeError):
            raise self._failure("does not answer as OpenBao does. Check BAO_ADDR") from None

    def _no_engine(self) -> StorageError:
        return self._failure(
            f"has no KV version 2 engine at {self.mount}/. Run `bao secrets enable "
            f"-path={self.mount} kv-v2`, or name another in WORKBENCH_VAULT_MOUNT"
        )

    def _failure(self, cause_and_cure: str) -> StorageError:
        return StorageError(f"The vault at {self.url} {cause_and_cure}.", url=self.url)
