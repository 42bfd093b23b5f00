"""The MCP client: agents call the servers that their inscriptions declare."""

from workbench.agents.mcp import operations
from workbench.agents.mcp.opening import mcp_tools
from workbench.agents.mcp.registry import OWNER
from workbench.agents.mcp.spec import Servers, ServerSpec, deploy_warnings, lacks

__all__ = [
    "OWNER",
    "ServerSpec",
    "Servers",
    "deploy_warnings",
    "lacks",
    "mcp_tools",
    "operations",
]
