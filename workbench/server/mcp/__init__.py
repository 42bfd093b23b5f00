"""The MCP server. Its tools are derived from the operations registry."""

from workbench.server.mcp.http import http_app
from workbench.server.mcp.stdio import serve_stdio

__all__ = ["http_app", "serve_stdio"]
