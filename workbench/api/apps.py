"""Applications: views of places, with guarded actions."""

import os
from collections.abc import Iterable, Mapping
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any

from workbench.api import frames
from workbench.api.handle import Handle
from workbench.api.place import Place, Token
from workbench.connection.protocol import Connection
from workbench.engine.lanes import THIS_PROCESS
from workbench.errors import NotFound, suggest

if TYPE_CHECKING:
    from pandas import DataFrame


def _id(place: str | Place | None) -> str | None:
    return place.id if isinstance(place, Place) else place


class App(Handle):
    def __init__(self, connection: Connection, name: str) -> None:
        self.connection, self.name = connection, name

    @property
    def manifest(self) -> dict[str, Any]:
        return dict(self._call("app.manifest", app=self.name))

    def _stores(self) -> dict[str, str]:
        return {store["role"]: store["placeId"] for store in self.manifest["application"]["stores"]}

    def store(self, role: str) -> Place:
        """The place that has this role."""
        if role not in (stores := self._stores()):
            hint = suggest(role, stores)
            raise NotFound(f"The application {self.name!r} has no store {role!r}. {hint}")
        return Place(self.connection, stores[role])

    def act(
        self, action: str, input: Mapping[str, Any] | None = None, key: str | None = None
    ) -> dict[str, Any]:
        """Do an action. Gives the `token` that it wrote, its `data`, and the ids `updated`.

        Repeated with the same `key`, it gives the first result and does nothing more.
        """
        arguments = {"app": self.name, "action": action, "input": input}
        return dict(self.connection.call("app.act", arguments, key=key))

    def available(self, role: str, token: int | Token) -> dict[str, dict[str, Any]]:
        """The actions whose guards hold for a token, each with the input that names the token."""
        number = token.id if isinstance(token, Token) else int(token)
        return dict(self._call("app.available", app=self.name, role=role, token=number))

    def remove(self) -> None:
        """Its places, tokens and lanes stay."""
        self._call("app.remove", app=self.name)

    def __repr__(self) -> str:
        actions = [action["name"] for action in self.manifest["application"].get("actions", ())]
        return f"<App {self.name!r}: stores {self._stores()}, actions {actions}>"


class Apps(Handle):
    def _added(self, operation: str, **arguments: Any) -> App:
        return App(self.connection, self._call(operation, **arguments)["name"])

    def add_app(self, manifest: Mapping[str, Any] | str | os.PathLike[str]) -> App:
        """Add an application from its manifest, or from that JSON file, and create its places."""
        if isinstance(manifest, Mapping):
            return self._added("app.add", manifest=dict(manifest))
        from workbench.files import read_json

        return self._added("app.add", manifest=read_json(Path(manifest)))

    def apps(self) -> "DataFrame":
        """A row for each application."""
        columns = ("name", "title", "description", "stores", "actions")
        return frames.table(self._call("app.list"), columns)

    def app(self, name: str) -> App:
        self._call("app.manifest", app=name)
        return App(self.connection, name)

    def approval(
        self,
        place: str | Place,
        *,
        approved: str | Place,
        rejected: str | Place | None = None,
        expires: str | float | timedelta | None = None,
        webhook: str | None = None,
    ) -> App:
        """Hold each token of `place` until a person approves or rejects the version they saw.

        Rejected and expired tokens go to `rejected`, by default "PLACE-rejected". The `webhook`
        URL gets a POST for each token that arrives.
        """
        return self._added(
            "app.add_approval",
            place=_id(place),
            approved=_id(approved),
            rejected=_id(rejected),
            expires=expires.total_seconds() if isinstance(expires, timedelta) else expires,
            webhook=webhook,
            origin=THIS_PROCESS,
        )

    def review(self, place: str | Place, *, writes: str | Place, edit: Iterable[str] = ()) -> App:
        """Have a person correct the `edit` fields of each token, which then goes to `writes`."""
        return self._added(
            "app.add_review",
            place=_id(place),
            writes=_id(writes),
            edit=[edit] if isinstance(edit, str) else list(edit),
            origin=THIS_PROCESS,
        )
