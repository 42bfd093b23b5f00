"""Where lanes' credentials are kept, and how they are kept out of everything else."""

from workbench.vault.file import FileVault, default_vault
from workbench.vault.scrubbing import REDACTED, scrub

__all__ = ["REDACTED", "FileVault", "default_vault", "scrub"]
