"""`workbench serve`."""

from typing import Annotated

from cyclopts import Parameter, validators

Flag = Annotated[bool, Parameter(negative="", show_default=False)]
_POSITIVE = Parameter(validator=validators.Number(gt=0))


def serve(
    *models: str,
    port: int = 8765,
    host: str = "127.0.0.1",
    database: Annotated[str | None, Parameter(env_var="WORKBENCH_DATABASE")] = None,
    public_url: Annotated[str | None, Parameter(env_var="WORKBENCH_PUBLIC_URL")] = None,
    tunnel: Flag = False,
    no_run: Flag = False,
    json_logs: Flag = False,
    max_body: Annotated[float, _POSITIVE] = 96,
    rate: Annotated[int, _POSITIVE] = 5000,
    token_seconds: Annotated[int, _POSITIVE] = 900,
    grace: Annotated[float, _POSITIVE] = 30,
) -> None:
    """Keep models running, with REST under /api, /mcp, /hooks, /health and /metrics.

    Parameters
    ----------
    models
        Names, or paths that end in .db. By default, every named model.
    port
        0 takes any that is free.
    host
        The address to listen on. Put TLS in front of any but loopback.
    database
        A postgresql:// URL. The models are then names in that database.
    public_url
        Where others reach this server, for the links that it makes.
    tunnel
        Start your cloudflared, and use its address as the public URL.
    no_run
        Answer requests, but run no lanes until someone asks.
    json_logs
        Log a JSON object a line.
    max_body
        The largest request, in MiB.
    rate
        Requests a second, for each client and each webhook.
    token_seconds
        How long a sign-in lasts.
    grace
        Seconds that fires in flight get to end, at shutdown.
    """
    from workbench.server import logs, serving
    from workbench.server.gateway import Settings

    logs.configure(json_logs)
    body = round(max_body * 2**20)
    settings = Settings(models, database, not no_run, body, rate, token_seconds, grace)
    serving.serve(settings, host, port, public_url, tunnel)
