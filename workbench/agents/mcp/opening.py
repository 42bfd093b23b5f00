"""The ways in. The SDK takes a second to load, so nothing imports it until one is taken."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib import import_module
from typing import TYPE_CHECKING

from workbench.kinds.protocol import Resources

if TYPE_CHECKING:
    from workbench.agents.mcp.pool import Pool
    from workbench.agents.toolbox import Toolbox, Workplace

POOL = "mcp sessions"


@asynccontextmanager
async def _open_pool(resources: Resources) -> AsyncIterator["Pool"]:
    # On a thread, so that the other lanes go on meanwhile.
    await asyncio.to_thread(import_module, "workbench.agents.mcp.tools")
    from workbench.agents.mcp.pool import Pool

    async with Pool() as pool:
        resources.local[POOL] = pool
        yield pool


async def pool_of(resources: Resources) -> "Pool":
    return await resources.shared(POOL, lambda: _open_pool(resources))


@asynccontextmanager
async def mcp_tools(workplace: "Workplace") -> AsyncIterator["Toolbox | None"]:
    """None for a lane that has no `m` flag or no servers."""
    if not (workplace.spec.mcp and workplace.spec.role.has("m")):
        yield None
        return
    pool = await pool_of(workplace.fire.resources)
    from workbench.agents.mcp.tools import McpTools

    toolbox = McpTools(workplace, pool)
    await toolbox.discover()
    yield toolbox
