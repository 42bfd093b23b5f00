"""The MCP client: agents call the servers that their inscriptions declare."""

from workbench.agents.mcp.spec import Servers, ServerSpec, deploy_warnings, lacks

__all__ = ["ServerSpec", "Servers", "deploy_warnings", "lacks"]
