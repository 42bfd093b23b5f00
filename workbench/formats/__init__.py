"""Files that describe a net, read as inscriptions."""

from workbench.formats.net_file import NetFile, read_net

__all__ = ["NetFile", "read_net"]
