"""Inbound webhooks."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from workbench.api import frames
from workbench.api.handle import Handle
from workbench.api.place import Place
from workbench.connection.protocol import Connection
from workbench.errors import Invalid, NotFound, Refused, suggest

if TYPE_CHECKING:
    from pandas import DataFrame

_COLUMNS = ("hook", "place", "url", "signature", "key", "key_header", "has_secret")


class Secret(str):
    """Text that a cell's output does not show by accident."""

    def __repr__(self) -> str:
        return "<secret: print() it to see it>"


class Webhook(Handle):
    """A URL whose POSTs put tokens in a place."""

    def __init__(self, connection: Connection, name: str, secret: str | None = None) -> None:
        self.connection, self.name = connection, name
        self._given = Secret(secret.strip()) if secret else None

    @property
    def url(self) -> str:
        """Where to POST, on the server that runs the model."""
        row = self._row()
        if row["url"] is None:
            raise Refused(
                f"No server runs this model, so webhook {self.name!r} has no URL yet. Call "
                f"serve(), or run `workbench serve`. Its path will be {row['path']}."
            )
        return str(row["url"])

    @property
    def secret(self) -> str:
        """What the sender needs."""
        return self._given or Secret(self._call("webhook.secret", hook=self.name))

    def rotate(self, secret: str | None = None) -> None:
        """Replace the secret, by default with a random one. The old one stops working at once."""
        self._call("webhook.rotate", hook=self.name, secret=secret)
        self._given = Secret(secret.strip()) if secret else None

    def remove(self) -> None:
        """Remove the webhook and its secret. Its place and tokens stay."""
        self._call("webhook.remove", hook=self.name)

    def _row(self) -> dict[str, Any]:
        rows: dict[str, dict[str, Any]] = {row["hook"]: row for row in self._call("webhook.list")}
        if self.name not in rows:
            raise NotFound(f"There is no webhook {self.name!r}. {suggest(self.name, rows)}")
        return rows[self.name]

    def __repr__(self) -> str:
        try:
            row = self._row()
        except NotFound:
            return f"<Webhook {self.name!r}, removed>"
        where = row["url"] or f"{row['path']} (no server runs the model yet)"
        return f"<Webhook {self.name!r}: POST {where} puts tokens in {row['place']!r}>"


class Webhooks(Handle):
    def webhook(
        self,
        name: str,
        *,
        writes: str | Place | None = None,
        signature: str | None = None,
        secret: str | None = None,
        secret_header: str | None = None,
        key: str | None = None,
        key_header: str | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> Webhook:
        """Create or change a URL whose POSTs put tokens in `writes`. A name alone looks one up.

        signature: "github", "stripe" or "standard". With none, the sender sends the secret
            itself: as a bearer token, in X-Webhook-Secret, or in `secret_header`.
        secret: one that the sender chose. By default a new hook gets a random one.
        key, key_header: the field, or the delivery-id header, by which repeats are dropped.
        headers: request headers to keep, as {field: header}.

        >>> hook = m.webhook("github", writes="events", signature="github")
        >>> print(hook.url, hook.secret)
        """
        hook = Webhook(self.connection, name, secret)
        options = {
            "place": getattr(writes, "id", writes),
            "signature": signature,
            "secret": secret,
            "secret_header": secret_header,
            "key": key,
            "key_header": key_header,
            "headers": headers,
        }
        if all(value is None for value in options.values()):
            hook._row()
        elif writes is None:
            raise Invalid(f'Say where the tokens go: m.webhook({name!r}, writes="events", ...).')
        else:
            self._call("webhook.add", hook=name, **options)
        return hook

    def webhooks(self) -> "DataFrame":
        """A row for each webhook, without its secret."""
        return frames.table(self._call("webhook.list"), _COLUMNS)
