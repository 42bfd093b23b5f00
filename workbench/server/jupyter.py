"""The Jupyter server extension behind the launcher cards and the list of models."""

import asyncio
from pathlib import Path
from typing import Any

from jupyter_server.auth.decorator import authorized
from jupyter_server.base.handlers import APIHandler
from jupyter_server.extension.application import ExtensionApp
from tornado import web
from traitlets import Bool

from workbench.errors import WorkbenchError
from workbench.home import list_models
from workbench.server import tutorials


class ModelsHandler(APIHandler):
    auth_resource = "contents"

    @web.authenticated
    @authorized
    async def get(self) -> None:
        self.finish({"models": await asyncio.to_thread(list_models)})


class TutorialsHandler(APIHandler):
    auth_resource = "contents"

    @web.authenticated
    @authorized
    async def post(self) -> None:
        try:
            await asyncio.to_thread(tutorials.copy_tutorials, Path(self.contents_manager.root_dir))
        except (OSError, WorkbenchError) as error:
            raise web.HTTPError(500, "The tutorials could not be copied: %s", error) from error
        self.finish({"path": tutorials.FIRST})


class NetWorkbench(ExtensionApp):
    name = "net_workbench"

    copy_tutorials = Bool(False, config=True, help="Copy the tutorials to the root at start.")

    def initialize_handlers(self) -> None:
        self.handlers += [
            ("/net-workbench/models", ModelsHandler),
            ("/net-workbench/tutorials", TutorialsHandler),
        ]

    def initialize_settings(self) -> None:
        if self.copy_tutorials and self.serverapp:
            try:
                tutorials.copy_tutorials(Path(self.serverapp.root_dir))
            except (OSError, WorkbenchError) as error:
                self.log.error("The tutorials could not be copied: %s", error)


def _jupyter_server_extension_points() -> list[dict[str, Any]]:
    return [{"module": __name__, "app": NetWorkbench}]
