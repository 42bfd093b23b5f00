"""A connection to a model on a server."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from workbench.connection.gate import Gate
from workbench.connection.protocol import FeedPage
from workbench.core.values import encode_any, without_infinity
from workbench.errors import Invalid, NotFound, Refused, StorageError, suggest

if TYPE_CHECKING:
    from workbench.connection.hosting import FunctionHost
    from workbench.kinds.python import NotebookFunction

LONG_POLL_SECONDS = 25
_WORKER_OPERATIONS = ("work.", "executor.")


def list_models(url: str, credential: str | None = None, role: str = "admin") -> list[str]:
    with closing(Gate(url, credential, role)) as gate:
        return _names(gate)


def _patience(operation: str) -> float | None:
    """Workers must notice a dead line within their lease. Other calls take as long as they do."""
    if not operation.startswith(_WORKER_OPERATIONS):
        return None
    return 10 if operation.endswith(".poll") else 60


def _names(gate: Gate) -> list[str]:
    return [model["name"] for model in gate.ask("GET", "/api/models")["models"]]


class HttpConnection:
    def __init__(
        self, url: str, name: str | None, credential: str | None = None, role: str = "admin"
    ) -> None:
        self._gate = Gate(url, credential, role)
        self.url, self.closed = self._gate.url, False
        self._host: FunctionHost | None = None
        self.name = name or self._only_model()
        self._path = f"/api/models/{quote(self.name, safe='')}"

    def _only_model(self) -> str:
        names = _names(self._gate)
        if len(names) != 1:
            raise Invalid(
                f"Say which model of {self.url} to open, with name=. {suggest('', names)}"
            )
        return names[0]

    def create_if_missing(self) -> None:
        try:
            self._gate.ask("GET", self._path)
        except NotFound as missing:
            try:
                self._gate.ask("PUT", self._path)
            except Refused:
                raise missing from None

    def call(
        self,
        operation: str,
        arguments: Mapping[str, Any] | None = None,
        *,
        key: str | None = None,
        progress: Callable[[int], None] | None = None,
    ) -> Any:
        self._require_open()
        if operation == "history.backup":
            return self._download(**(arguments or {}))
        if self._host and not operation.startswith(_WORKER_OPERATIONS):
            self._host.look_again()  # a cell may have defined a name that a function lacked
            if operation == "lane.preview" and (
                tried := self._host.preview(arguments or {}, progress)
            ):
                return tried
        headers = {"content-type": "application/json"}
        if key is not None:
            headers["idempotency-key"] = quote(key, safe="")
        return self._gate.ask(
            "POST",
            f"{self._path}/{quote(operation, safe='')}",
            content=without_infinity(arguments, encode_any(arguments or {}).decode()),
            headers=headers,
            timeout=_patience(operation),
        )

    def _download(self, path: str, overwrite: bool = False) -> str:
        """A path names a file on the caller's machine."""
        file = Path(path).expanduser().resolve()
        if file.suffix.lower() != ".db":
            raise Invalid("A backup is a SQLite file. Give it a path that ends in '.db'.")
        if file.with_name(f"{file.name}-wal").exists():
            raise Refused(f"{file} is open, or was not closed. Choose another path.")
        if file.exists() and not overwrite:
            raise Refused(f"{file} exists. Choose another path, or pass overwrite=True.")
        try:
            file.parent.mkdir(parents=True, exist_ok=True)
            with TemporaryDirectory(dir=file.parent) as folder:
                draft = Path(folder, file.name)
                draft.touch(0o600)
                with (
                    self._gate.stream("GET", f"{self._path}/backup") as sent,
                    draft.open("wb") as to,
                ):
                    to.writelines(sent.iter_bytes())
                return str(draft.replace(file))
        except OSError as error:
            raise StorageError(f"{file} cannot be written: {error.strerror}.") from None

    def follow(
        self, cursor: str | None = None, *, timeout: float = 0, limit: int = 500
    ) -> FeedPage:
        self._require_open()
        wait = min(timeout, LONG_POLL_SECONDS)
        query = {"wait": wait, "limit": limit} | ({} if cursor is None else {"cursor": cursor})
        page: FeedPage = self._gate.ask(
            "GET", f"{self._path}/feed", params=query, timeout=2 * LONG_POLL_SECONDS
        )
        if cursor is None or page["events"] or timeout <= wait:
            return page
        return self.follow(page["cursor"], timeout=timeout - wait, limit=limit)

    @contextmanager
    def hosting(
        self, inscription: Mapping[str, Any], function: "NotebookFunction"
    ) -> Iterator[None]:
        from workbench.connection.hosting import FunctionHost
        from workbench.core.inscription import Inscription

        yield
        self._host = self._host or FunctionHost(self)
        self._host.hold(Inscription.model_validate(inscription), function)
        self._host.look_again()

    @property
    def functions(self) -> Mapping[Any, "NotebookFunction"]:
        """Those that this kernel runs for the model."""
        return self._host.functions if self._host else {}

    def _require_open(self) -> None:
        if self.closed:
            raise Refused(f"The model {self.name!r} is closed. Open it again.")

    def close(self) -> None:
        if self._host and not self.closed:
            self._host.close()
        self.closed = True
        self._gate.close()
