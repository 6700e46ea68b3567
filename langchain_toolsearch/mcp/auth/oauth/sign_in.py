"""OAuth's authorization code flow with PKCE. Only the `login` command runs it."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from urllib.parse import parse_qsl, urlencode, urlsplit

from mcp.client.auth.oauth2 import PKCEParameters

from ...config import Connection
from ...config.oauth import OAuthSettings
from ...faults import Fault, ServerError
from ...http_client import origin_of
from ...sdk import httpx
from .discovery import Discovered, NoSignIn, ServiceMetadata, discover, require_safe
from .redirect import RedirectListener, listening
from .registration import OAuthClient, client_for
from .service import Issued, Service, TokenRequest
from .token_store import Tokens, TokenStore

PATIENCE = 300.0
"""The seconds that a person has to sign in."""

_ANY_PORT = "http://127.0.0.1:0/callback"
_CLIENT_ERRORS = ("invalid_client", "unauthorized_client", "invalid_request")


def sign_in(
    server: str,
    connection: Connection,
    settings: OAuthSettings,
    refusal: ServerError | None,
    show: Callable[[str], None],
) -> None:
    """Sign in and store the tokens. Raises `ServerError` if that fails, and then stores nothing.

    Args:
        server: The name of the entry.
        connection: The entry's connection.
        settings: The entry's OAuth settings.
        refusal: The error from connecting without a token, or None if that worked.
        show: Takes the person to a URL.
    """
    store, service = TokenStore(server, connection["url"]), Service(connection)
    service.secrets.add({"headers": {"secret": settings.client_secret}})
    with listening(settings.redirect_uri or _ANY_PORT) as callback:
        flow = _Flow(service, store, settings, callback, show)
        try:
            tokens = asyncio.run(flow.run(connection["url"], refusal))
        except (Fault, ValueError, httpx.InvalidURL) as error:
            is_down = refusal and not refusal.status and not flow.has_found_service
            if refusal and (is_down or isinstance(error, NoSignIn)):
                raise refusal from None
            raise ServerError(service.secrets.describe(error)) from None
    store.save(tokens)


class _Flow:
    def __init__(
        self,
        service: Service,
        store: TokenStore,
        settings: OAuthSettings,
        callback: RedirectListener,
        show: Callable[[str], None],
    ) -> None:
        self._service, self._store, self._settings = service, store, settings
        self._callback, self._show = callback, show
        self.has_found_service = False

    async def run(self, url: str, refusal: ServerError | None) -> Tokens:
        settings, redirect_uri = self._settings, self._callback.redirect_uri
        challenge = refusal.challenge if refusal else None
        found = await discover(self._service, url, challenge, settings)
        self.has_found_service, metadata = True, found.metadata
        endpoints = (metadata.authorization_endpoint, metadata.token_endpoint)
        for endpoint in filter(None, (*endpoints, metadata.registration_endpoint)):
            require_safe(endpoint, url)
        scopes = self._scopes(found, self._earlier_tokens(metadata))
        client = await client_for(self._service, metadata, settings, redirect_uri, scopes)
        resource = {"resource": found.resource} if found.resource else {}
        pkce = PKCEParameters.generate()
        query = {
            "response_type": "code",
            "client_id": client.id,
            "redirect_uri": redirect_uri,
            "state": self._callback.state,
            "code_challenge": pkce.code_challenge,
            "code_challenge_method": "S256",
            "scope": " ".join(scopes),
            "audience": " ".join(settings.audiences),
            # OpenID Connect ignores `offline_access` without this.
            "prompt": "consent" if "offline_access" in scopes else "",
        }
        self._show(_with_query(metadata.authorization_endpoint, query | resource))
        grant = {
            "grant_type": "authorization_code",
            "code": await self._code(metadata),
            "redirect_uri": redirect_uri,
            "code_verifier": pkce.code_verifier,
        }
        issued, request = await self._exchange(client, metadata.token_endpoint, resource, grant)
        return Tokens.of(issued, request, scopes)

    def _earlier_tokens(self, metadata: ServiceMetadata) -> Tokens | None:
        """Return the stored tokens, if this same service issued them."""
        earlier = None
        with suppress(Fault):
            earlier = self._store.file.read()
        if not earlier or origin_of(earlier.refresh.url) == origin_of(metadata.token_endpoint):
            return earlier
        if self._settings.client_secret and not self._settings.token_url:
            raise Fault(
                "it now names another sign-in service, which would be sent the client's secret",
                advice="If you expect that, run `logout` first",
            )
        return None

    def _scopes(self, found: Discovered, earlier: Tokens | None) -> list[str]:
        scopes = list(self._settings.scopes) or [
            *(earlier.scopes if earlier else ()),
            *found.scopes,
        ]
        if not self._settings.scopes_are_a_limit:
            scopes += self._store.demanded_scopes()
        # Many services issue a refresh token only for this scope.
        if "offline_access" in (found.metadata.scopes_supported or ()):
            scopes.append("offline_access")
        return list(dict.fromkeys(scopes))

    async def _code(self, metadata: ServiceMetadata) -> str:
        """Wait for the browser, and return the authorization code that it brings."""
        try:
            async with asyncio.timeout(PATIENCE):
                answer = await asyncio.wrap_future(self._callback.answer)
        except TimeoutError:
            raise Fault(f"nobody signed in within {PATIENCE:g} s") from None
        # By RFC 9207 the issuer is compared exactly, and before anything else is believed.
        must_match = "iss" in answer or metadata.authorization_response_iss_parameter_supported
        if must_match and metadata.issuer and answer.get("iss") != metadata.issuer:
            raise Fault(
                "the browser's answer does not name the right issuer",
                said=f"Its iss is {answer.get('iss', 'missing')}, and not {metadata.issuer}",
            )
        if "code" not in answer:
            reason = ": ".join(filter(None, map(answer.get, ("error", "error_description"))))
            raise Fault("the sign-in was refused", said=reason)
        return answer["code"]

    async def _exchange(
        self, client: OAuthClient, url: str, form: dict[str, str], grant: dict[str, str]
    ) -> tuple[Issued, TokenRequest]:
        """Trade the code for tokens. Returns them with the form of request that worked."""
        reasons = []
        for request in client.token_requests(url, form):
            reply = await self._service.request_tokens(request, **grant)
            if not reply.is_refusal:
                return Issued.of(reply), request
            reasons.append(reply.reason)
            if reply.status != 401 and reply.fields.get("error") not in _CLIENT_ERRORS:
                break
        raise Fault("its sign-in service issued no token", said="; ".join(dict.fromkeys(reasons)))


def _with_query(url: str, query: dict[str, str]) -> str:
    """Add the values that are not empty, and keep the URL's own, such as a tenant."""
    parts = urlsplit(url)
    added = {name: value for name, value in query.items() if value}
    kept = [pair for pair in parse_qsl(parts.query, keep_blank_values=True) if pair[0] not in added]
    return parts._replace(query=urlencode([*kept, *added.items()])).geturl()
