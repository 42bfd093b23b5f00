"""What each part of a model's API has."""

from typing import Any

from workbench.connection.protocol import Connection


class Handle:
    connection: Connection

    def _call(self, operation: str, /, **arguments: Any) -> Any:
        return self.connection.call(operation, arguments)
