"""Secrets come from a prompt, standard input or the environment: others can see a command line."""

import os
import re
import sys
from collections.abc import Sequence
from getpass import getpass

from workbench.errors import Invalid

_NAME = re.compile(r"[^\W\d][\w.-]*")


def read_secret(name: str, variable: str | None = None) -> str:
    if variable is not None:
        if not os.environ.get(variable):
            raise Invalid("The environment variable for a secret is not set. Export it first.")
        return os.environ[variable]
    try:
        if sys.stdin.isatty():
            secret = getpass(f"{name}: ")
        else:
            secret = sys.stdin.buffer.read().decode("utf-8-sig").rstrip("\r\n")
    except EOFError:
        secret = ""
    except UnicodeDecodeError:
        raise Invalid("The secret is not UTF-8 text. Save it as that, or use base64.") from None
    if not secret:
        raise Invalid("No secret was given. Type it at the prompt, or pipe it in.")
    return secret


def read_secrets(names: Sequence[str], *, from_env: bool, remove: bool) -> dict[str, str | None]:
    """No message repeats a name, in case it is a secret typed in the wrong place."""
    if not all(map(_NAME.fullmatch, names)):
        raise Invalid("Give only the secrets' names. Each is then asked for, or use --from-env.")
    if remove:
        return dict.fromkeys(names)
    if len(names) > 1 and not (from_env or sys.stdin.isatty()):
        raise Invalid("Standard input holds one secret. Give one name, or use --from-env.")
    return {name: read_secret(name, name if from_env else None) for name in names}
