"""Blocking handles that work the same in a script and in a notebook."""

from workbench.api.lane import Lane
from workbench.api.model import Model, open
from workbench.api.net import Net
from workbench.api.place import Place, Token

__all__ = ["Lane", "Model", "Net", "Place", "Token", "open"]
