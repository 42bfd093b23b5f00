"""`workbench executor`."""

import logging
from typing import Annotated

from cyclopts import Parameter, validators

from workbench.executor.executor import DEFAULT_SLOTS
from workbench.executor.remote import Remote

_Names = Annotated[tuple[str, ...], Parameter(negative="")]


def executor(
    *,
    gateway: Annotated[str, Parameter(env_var="WORKBENCH_GATEWAY")],
    model: _Names = (),
    slots: Annotated[int, Parameter(validator=validators.Number(gte=1, lte=1000))] = DEFAULT_SLOTS,
    pass_env: _Names = (),
) -> None:
    """Run a server's commands on this machine, in this folder.

    It opens no port. Set WORKBENCH_CREDENTIAL to what the server's owner gets from `workbench
    client add NAME --role executor`; lanes ask for it by that NAME. When interrupted it lets
    running commands finish, and when interrupted again it ends them.

    Parameters
    ----------
    gateway
        The server's URL.
    model
        A model to serve; by default, all that the credential reaches.
    slots
        The most commands at once, for each model.
    pass_env
        A variable that commands inherit, such as SSH_AUTH_SOCK.
    """
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s"))
    log = logging.getLogger("workbench.executor")
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    Remote(gateway, model, slots, pass_env).serve()
