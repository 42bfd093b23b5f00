"""OAuth 2 client credentials (RFC 6749, section 4.4)."""

from urllib.parse import parse_qsl

from starlette.requests import Request
from starlette.responses import Response

from workbench.server.gateway import Gateway
from workbench.server.guard import basic_credential
from workbench.server.replies import reply


async def issue_token(request: Request) -> Response:
    gateway: Gateway = request.app.state.gateway
    form = dict(parse_qsl((await request.body()).decode(errors="replace")))
    if form.get("grant_type") != "client_credentials":
        code = "unsupported_grant_type" if "grant_type" in form else "invalid_request"
        return _denied(400, code, "Send a form with grant_type=client_credentials.")
    in_form = form.get("client_id", ""), form.get("client_secret", "")
    credential = basic_credential(request.headers.get("authorization", "")) or in_form
    if (client := gateway.clients.by_secret(*credential)) is None:
        message = "The credential is wrong or revoked. Ask the server's owner for another."
        return _denied(401, "invalid_client", message)
    seconds = gateway.settings.token_seconds
    token = gateway.clients.token_for(client, seconds)
    return reply({"access_token": token, "token_type": "Bearer", "expires_in": seconds})


def _denied(status: int, code: str, message: str) -> Response:
    return reply({"error": code, "error_description": message, "message": message}, status)
