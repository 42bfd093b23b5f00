"""Which vault this process uses."""

import os
from pathlib import Path

from workbench.errors import Invalid
from workbench.vault.file import KEY_FILE_VARIABLE, FileVault
from workbench.vault.protocol import Vault


def default_vault(home: Path) -> Vault:
    """The vault of the models under `home`. An address in the environment alone chooses nothing."""
    kind = os.environ.get("WORKBENCH_VAULT", "").strip().lower() or "file"
    if kind == "file":
        return FileVault(home / "secrets.vault", os.environ.get(KEY_FILE_VARIABLE) or _key_path())
    if kind != "openbao":
        raise Invalid("WORKBENCH_VAULT is either 'file' or 'openbao'. Correct it, or unset it.")
    try:
        from workbench.vault.openbao import OpenBaoVault
    except ModuleNotFoundError:
        raise Invalid(
            "The vault on OpenBao needs hvac. In your clone, run: pip install '.[openbao]'"
        ) from None
    return OpenBaoVault.from_environment()


def _key_path() -> Path:
    """Outside the home, so that a copy of the home does not include it."""
    from platformdirs import user_config_path

    # On macOS and Windows an application's config folder is its data folder, hence the name.
    return user_config_path("net-workbench-keys", appauthor=False) / "vault.key"
