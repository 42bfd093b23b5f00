"""Where lanes' credentials are kept, and how they are kept out of everything else."""

from workbench.vault.choice import default_vault
from workbench.vault.file import FileVault
from workbench.vault.protocol import Vault
from workbench.vault.scrubbing import REDACTED, scrub

__all__ = ["REDACTED", "FileVault", "Vault", "default_vault", "scrub"]
