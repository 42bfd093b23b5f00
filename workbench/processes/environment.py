"""What a program inherits. Every other variable may hold a secret of ours."""

import os
from collections.abc import Collection

INHERITED = (
    *("PATH", "HOME", "USER", "LOGNAME", "SHELL", "TMPDIR", "TZ", "LANG", "LC_ALL", "LC_CTYPE"),
    *("VIRTUAL_ENV", "CONDA_PREFIX", "SSL_CERT_FILE", "SSL_CERT_DIR"),
    *("XDG_RUNTIME_DIR", "DOCKER_HOST", "CONTAINER_HOST"),
)


def inherited(more: Collection[str] = ()) -> dict[str, str]:
    return {name: os.environ[name] for name in (*INHERITED, *more) if name in os.environ}
