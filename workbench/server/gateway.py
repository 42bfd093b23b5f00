"""One server's models, and each client's way in to them."""

import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass

from workbench.assembly import Opened, store_at
from workbench.connection import records
from workbench.connection.local import LocalConnection
from workbench.errors import Invalid, NotFound, Refused, suggest
from workbench.home import list_models, model_path
from workbench.operations import owner
from workbench.server.clients import TOKEN_SECONDS, Client, Clients


@dataclass(frozen=True)
class Settings:
    targets: Sequence[str] = ()
    """Names, or paths. With none, every named model, and admins may create more."""
    database: str | None = None
    run: bool = True
    max_body: int = 96 * 1024 * 1024
    rate: int = 5000
    """Requests a second, for each client and each webhook."""
    token_seconds: int = TOKEN_SECONDS
    grace: float = 30


class Gateway:
    def __init__(self, settings: Settings, url: str, public_url: str | None = None) -> None:
        self.settings, self.url, self.public_url = settings, url, public_url or url
        self.clients = Clients()
        self.models: dict[str, LocalConnection] = {}
        """As their owner. Replaced, never changed in place, as other threads read it."""
        self.stopping = threading.Event()
        self._opening = threading.Lock()

    def open_models(self) -> None:
        settings = self.settings
        if settings.database and not settings.targets:
            raise Invalid("Name the models of the database that this server runs.")
        for target in settings.targets or [model["name"] for model in list_models()]:
            if "://" in target:
                raise Invalid("Give a database as --database URL, and its models by name.")
            self._open(target)

    def _open(self, target: str) -> None:
        database = self.settings.database
        place, name = (database, target) if database else (target, None)
        store = store_at(place, name)
        if known := self.models.get(store.name):
            if known.runner.store.address == store.address:
                return
            raise Invalid(f"Two models are named {store.name!r}. Rename one, or use two servers.")
        connection = LocalConnection(Opened(place, name, run=False), owner())
        self.models = self.models | {store.name: connection}
        connection.runner.serve_at(self.public_url)

    def run_models(self) -> None:
        for model in self.models.values() if self.settings.run else ():
            model.runner.set_active(True)

    def publish(self) -> None:
        addresses = {name: model.runner.store.address for name, model in self.models.items()}
        records.publish(self.url, addresses)

    def create(self, client: Client, name: str) -> None:
        client.principal.require("admin", "creating a model")
        if name in self.names(client):
            return
        if self.settings.targets or not client.may_use(name) or self.stopping.is_set():
            raise Refused(
                f"{client.principal.name} cannot create {name!r} here. Ask the server's owner.",
                right="admin",
            )
        if name.lower().endswith(".db"):
            raise Invalid(f"{name!r} is a path. Give a model's name.")
        model_path(name)  # a name, and nothing that would lead out of the folder
        with self._opening:
            self._open(name)
            self.run_models()
            self.publish()

    def names(self, client: Client) -> list[str]:
        return [name for name in self.models if client.may_use(name)]

    def connect(self, client: Client, model: str) -> LocalConnection:
        if model not in self.models or not client.may_use(model):
            hint = suggest(model, self.names(client))
            raise NotFound(f"There is no model {model!r} here for {client.id}. {hint}", model=model)
        return self.models[model].acting_as(client.principal)

    def wind_down(self) -> None:
        self.stopping.set()
        for model in self.models.values():
            model.runner.wind_down()

    def drain(self) -> None:
        """Give the fires in flight their grace."""
        self.wind_down()
        deadline = time.monotonic() + self.settings.grace
        for model in self.models.values():
            model.runner.drain(max(deadline - time.monotonic(), 0))

    def close(self) -> None:
        with self._opening:
            for model in self.models.values():
                model.close(patience=0.01)
