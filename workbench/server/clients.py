"""Who may use a server: its clients, their secrets, and the short tokens that they sign in for."""

import hashlib
import hmac
import re
import secrets
import time
from collections.abc import Iterable
from functools import cached_property, lru_cache
from typing import Literal

import jwt
import msgspec

from workbench.connection.records import credential_path, server_folder
from workbench.errors import Invalid, NotFound, Refused, StorageError, suggest
from workbench.operations.principal import EVERY_RIGHT, Principal, Right
from workbench.private_files import locked, replace_privately

TOKEN_SECONDS = 900
Role = Literal["admin", "writer", "reader", "user", "executor"]
RIGHTS: dict[Role, frozenset[Right]] = {
    "admin": EVERY_RIGHT - {"execute"},
    "writer": frozenset({"read", "write", "act"}),
    "user": frozenset({"read", "act"}),
    "reader": frozenset({"read"}),
    "executor": frozenset({"execute"}),
}
_FIRST_ROLES: tuple[Role, ...] = ("admin", "reader", "executor")
_CLIENT_ID = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,62}")
_AUDIENCE = "workbench"


class Client(msgspec.Struct, frozen=True, dict=True):
    id: str
    role: Role
    models: tuple[str, ...] | None
    """None for all, as for `places`."""
    places: tuple[str, ...] | None
    digest: str
    created: float
    apps: tuple[str, ...] | None = None

    @cached_property
    def principal(self) -> Principal:
        return Principal(f"client:{self.id}", RIGHTS[self.role], self.places, apps=self.apps)

    @property
    def generation(self) -> str:
        """A token dies with its secret, even if the id is given out again."""
        return _digest(self.digest)[:16]

    def may_use(self, model: str) -> bool:
        return self.models is None or model in self.models


class Clients:
    """Kept in one file, so every server of this user sees a change at its next request."""

    def __init__(self) -> None:
        self._path = server_folder() / "clients.json"
        self._key_path = server_folder() / "signing.key"
        self._stamp: tuple[int, int, int] | None = None
        self._known: dict[str, Client] = {}
        self._claims = lru_cache(maxsize=4096)(self._verified)

    def set_up(self) -> bool:
        """Make the signing key and the first credentials. Says whether this was the first time."""
        with locked(self._path):
            if not self._key_path.exists():
                replace_privately(self._key_path, secrets.token_hex(32).encode())
            if self._path.exists():
                return False
            made = [_new_client(role, role, None, None) for role in _FIRST_ROLES]
            for client, credential in made:
                replace_privately(credential_path(client.id), f"{credential}\n".encode())
            self._write(client for client, _ in made)
            return True

    def all(self) -> dict[str, Client]:
        try:
            file = self._path.stat()
            if (stamp := (file.st_ino, file.st_mtime_ns, file.st_size)) != self._stamp:
                listed = msgspec.json.decode(self._path.read_bytes(), type=list[Client])
                self._known, self._stamp = {client.id: client for client in listed}, stamp
        except FileNotFoundError:
            return {}
        except (OSError, ValueError):
            raise StorageError(
                "The server's list of clients, clients.json, cannot be read. Restore it, or delete "
                "it and start the server again for new credentials."
            ) from None
        return self._known

    def add(
        self,
        name: str,
        role: Role,
        models: tuple[str, ...] | None = None,
        places: tuple[str, ...] | None = None,
        apps: tuple[str, ...] | None = None,
    ) -> str:
        """Gives the credential, which is not kept."""
        if not _CLIENT_ID.fullmatch(name):
            raise Invalid(f"{name!r} cannot name a client. Use letters, digits, '-', '_' and '.'.")
        if places is not None and role in ("admin", "executor"):
            raise Invalid(f"An {role} cannot be limited to places. Make a writer or a reader.")
        if (role == "user") != bool(apps):
            raise Invalid("The role 'user' needs an application, and no other role takes one.")
        self.set_up()
        with locked(self._path):
            if name in (known := self.all()):
                raise Refused(f"There is a client {name!r}. Revoke it first, or use another name.")
            client, credential = _new_client(name, role, models, places, apps)
            self._write([*known.values(), client])
            if name == role and name in _FIRST_ROLES:
                replace_privately(credential_path(name), f"{credential}\n".encode())
        return credential

    def revoke(self, name: str) -> None:
        with locked(self._path):
            if name not in (known := self.all()):
                raise NotFound(f"There is no client {name!r}. {suggest(name, known)}")
            self._write(client for client in known.values() if client.id != name)
            credential_path(name).unlink(missing_ok=True)

    def _write(self, clients: Iterable[Client]) -> None:
        replace_privately(self._path, msgspec.json.format(msgspec.json.encode(list(clients))))

    def by_secret(self, name: str, secret: str) -> Client | None:
        client = self.all().get(name)
        return client if client and hmac.compare_digest(client.digest, _digest(secret)) else None

    @cached_property
    def _key(self) -> jwt.Key:
        return jwt.Key.load(self._key_path.read_bytes(), "HS256")

    def token_for(self, client: Client, seconds: int) -> str:
        claims = {"sub": client.id, "gen": client.generation, "aud": _AUDIENCE}
        return jwt.encode(claims | {"exp": int(time.time()) + seconds}, self._key, "HS256")

    def by_token(self, token: str) -> Client | None:
        try:
            name, generation, expires = self._claims(token)
        except jwt.InvalidTokenError:
            return None
        client = self.all().get(name)
        valid = client and client.generation == generation and time.time() < expires
        return client if valid else None

    def _verified(self, token: str) -> tuple[str, str, int]:
        needed = ["sub", "gen", "exp"]
        claims = jwt.decode(token, self._key, ["HS256"], {"require": needed}, audience=_AUDIENCE)
        return claims["sub"], claims["gen"], claims["exp"]


def _new_client(
    name: str,
    role: Role,
    models: tuple[str, ...] | None,
    places: tuple[str, ...] | None,
    apps: tuple[str, ...] | None = None,
) -> tuple[Client, str]:
    secret = secrets.token_urlsafe(32)
    return Client(
        name, role, models, places, _digest(secret), time.time(), apps
    ), f"{name}:{secret}"


def _digest(secret: str) -> str:
    # A secret is 256 random bits, so a slow hash would add nothing.
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()
