"""The official MCP client, as blocking calls."""

import json
import os
import sys
from contextlib import asynccontextmanager, contextmanager

import httpx2
from anyio.from_thread import start_blocking_portal
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client

COMMAND = [sys.executable, "-m", "workbench.cli", "mcp"]


class Agent:
    def __init__(self, portal, client):
        self.ask, self.client = portal.call, client

    def tools(self):
        return {tool.name: tool for tool in self.ask(self.client.list_tools).tools}

    def attempt(self, tool, /, **arguments):
        return self.ask(self.client.call_tool, tool, arguments)

    def __call__(self, tool, /, **arguments):
        result = self.attempt(tool, **arguments)
        assert not result.is_error, result.content[0].text
        assert json.loads(result.content[0].text) == result.structured_content
        return result.structured_content

    def error(self, tool, /, **arguments):
        result = self.attempt(tool, **arguments)
        assert result.is_error, result.content[0].text
        return result.content[0].text


@contextmanager
def _connected(client):
    with start_blocking_portal() as portal, portal.wrap_async_context_manager(client) as entered:
        yield Agent(portal, entered)


def over_stdio(*options, env=None, mode="auto"):
    program = StdioServerParameters(
        command=COMMAND[0], args=[*COMMAND[1:], *map(str, options)], env=os.environ | (env or {})
    )
    return _connected(Client(program, mode=mode))


def over_http(url, credential, query="", mode="auto"):
    @asynccontextmanager
    async def client():
        headers = {"authorization": f"Bearer {credential}"} if credential else {}
        async with (
            httpx2.AsyncClient(headers=headers, timeout=60, trust_env=False, verify=False) as http,
            Client(streamable_http_client(f"{url}/mcp?{query}", http_client=http), mode=mode) as it,
        ):
            yield it

    return _connected(client())
