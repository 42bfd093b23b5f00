"""The http lane kind's action."""

import asyncio
from collections.abc import Mapping
from typing import Any

from workbench.core.inscription import Inscription
from workbench.core.outcome import Outage, Result
from workbench.core.spec import parse_spec
from workbench.errors import Invalid, StorageError
from workbench.kinds.http.fields import CREDENTIALS, Fields
from workbench.kinds.http.hosts import HostGuard
from workbench.kinds.http.reply import ReplyReader
from workbench.kinds.http.request import RequestTemplate
from workbench.kinds.http.spec import IDEMPOTENT_METHODS, HttpSpec
from workbench.kinds.protocol import Action, Fire, Resources, missing_credentials

DEFAULT_TIMEOUT = 60.0


class HttpAction(Action):
    default_timeout = DEFAULT_TIMEOUT

    def __init__(self, inscription: Inscription) -> None:
        super().__init__(inscription)
        subject = f"Lane {inscription.id!r}"
        spec = parse_spec(HttpSpec, inscription.action, subject)
        try:
            self._template = RequestTemplate(spec, Fields(inscription))
            self._guard = HostGuard.allowing(inscription.allow_hosts)
        except Invalid as error:
            raise Invalid(f"{subject}: {error}", **error.facts) from None
        self.uses_credentials = self._template.uses_credentials
        self._success = spec.on.success.codes
        self._reader = ReplyReader(inscription)
        self.repeatable = inscription.idempotent or self._template.method in IDEMPOTENT_METHODS
        timeout = inscription.timeout_ms / 1000 if inscription.timeout_ms else DEFAULT_TIMEOUT
        # End before the runner does: only we know whether the request was sent.
        self._seconds = timeout - min(timeout / 10, 0.5)

    def lacks(self, resources: Resources) -> Outage | None:
        if not self._template.required_credentials:
            return None
        try:
            return self._missing_from(resources.secrets(self.inscription.id))
        except StorageError as error:
            return Outage("no_provider", str(error))

    async def perform(self, fire: Fire) -> Result:
        deadline = asyncio.get_running_loop().time() + self._seconds

        from workbench.kinds.http.call import Call, CredentialsRejected, Terms
        from workbench.kinds.http.client import Client
        from workbench.kinds.http.oauth import AccessTokens

        credentials = self._credentials(fire)
        scope = {**fire.scope, CREDENTIALS: dict(credentials)}
        secrets = list(credentials.values())

        def conceal(secret: str) -> None:
            secrets.append(secret)
            fire.conceal(secret)

        for secret in filter(None, self._template.derived_secrets(scope)):
            conceal(secret)
        request = self._template.render(scope, fire.idempotency_key)
        terms = Terms(await fire.resources.shared(Client, Client), self._guard, deadline, secrets)

        async def send(token: str | None = None) -> Result:
            if token:
                conceal(token)
            signed = request.with_bearer(token) if token else request
            call = Call(signed, terms, success=self._success, repeatable=self.repeatable)
            return self._reader.result(await call.run(), secrets)

        grant = self._template.auth.grant(scope) if self._template.auth else None
        if grant is None:
            return await send()
        tokens = await fire.resources.shared(AccessTokens, AccessTokens)
        token = await tokens.get(grant, terms)
        try:
            return await send(token)
        except CredentialsRejected:
            # A server may revoke a token before it expires.
            return await send(await tokens.get(grant, terms, rejected=token))

    def describe(self, scope: dict[str, Any]) -> Any:
        return self._template.describe(scope)

    def _credentials(self, fire: Fire) -> Mapping[str, str]:
        try:
            credentials = fire.secrets()
        except StorageError:
            # A vault that cannot be opened must not stop the lanes that take nothing from it.
            if self.uses_credentials:
                raise
            return {}
        if outage := self._missing_from(credentials):
            raise outage
        return credentials

    def _missing_from(self, credentials: Mapping[str, str]) -> Outage | None:
        needed = self._template.required_credentials
        return missing_credentials(self.inscription.id, needed, credentials)
