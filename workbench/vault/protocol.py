"""What every vault does."""

from collections.abc import Iterator, Mapping
from typing import Protocol

from workbench.errors import Invalid


class Secrets(Mapping[str, str]):
    """A lane's credentials. It shows their names only, so a traceback or a cell leaks nothing."""

    def __init__(self, values: Mapping[str, str]) -> None:
        self._values = values

    def __getitem__(self, name: str) -> str:
        return self._values[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __repr__(self) -> str:
        return f"<Secrets {', '.join(self)}>"


NO_SECRETS = Secrets({})


class Watch(Protocol):
    """One model's credentials, for the threads that must not wait for a network."""

    def get(self, lane: str) -> Mapping[str, str]:
        """As they were a few seconds ago at most, and with every change made through this vault."""

    def close(self) -> None: ...


class Vault(Protocol):
    """Credentials by model and lane, shared by any number of threads and processes.

    A vault that cannot be used raises StorageError. It never passes for an empty one.
    """

    def get(self, model: str, lane: str) -> Mapping[str, str]:
        """The lane's credentials as they are now, whichever process set them."""

    def set(self, model: str, lane: str, secrets: Mapping[str, str | None]) -> None:
        """Add these to the lane's credentials. None removes one."""

    def forget(self, model: str, lane: str) -> None:
        """Remove all of the lane's credentials."""
        self.set(model, lane, dict.fromkeys(self.get(model, lane)))

    def watch(self, model: str) -> Watch: ...

    def check(self) -> str:
        """Try it, changing nothing, and say where it is."""


def check_values(secrets: Mapping[str, str | None]) -> None:
    for name, value in secrets.items():
        if value is not None and not (isinstance(value, str) and value.strip()):
            found = "empty" if isinstance(value, str) else f"of type {type(value).__name__}"
            raise Invalid(
                f"Credential {name!r} is {found}. Give it as text, or None to remove it.",
                credential=name,
            )


def merged(before: Mapping[str, str], changes: Mapping[str, str | None]) -> dict[str, str]:
    return {name: value for name, value in {**before, **changes}.items() if value}
