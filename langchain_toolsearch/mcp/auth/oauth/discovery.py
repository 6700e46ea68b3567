"""Finding a server's sign-in service, by RFC 9728 and RFC 8414 as MCP applies them."""

from collections.abc import Iterable
from typing import Any, NamedTuple, TypeVar
from urllib.parse import urlsplit

from mcp.client.auth.utils import (
    build_oauth_authorization_server_metadata_discovery_urls as service_metadata_urls,
)
from mcp.client.auth.utils import (
    build_protected_resource_metadata_discovery_urls as resource_metadata_urls,
)
from pydantic import BaseModel, ValidationError

from ...config.oauth import OAuthSettings
from ...faults import Challenge, Fault
from ...http_client import is_loopback, origin_of
from .service import Service

_Document = TypeVar("_Document", bound=BaseModel)


class NoSignIn(Fault):
    """The server neither asks for a sign-in nor publishes how to do one."""


class ResourceMetadata(BaseModel):
    """What an MCP server publishes. URLs stay text, since they are compared and sent as written."""

    resource: str
    authorization_servers: list[str] | None = None
    scopes_supported: list[str] | None = None


class ServiceMetadata(BaseModel):
    """What a sign-in service publishes."""

    issuer: str | None = None
    authorization_endpoint: str
    token_endpoint: str
    registration_endpoint: str | None = None
    scopes_supported: list[str] | None = None
    token_endpoint_auth_methods_supported: list[str] | None = None
    code_challenge_methods_supported: list[str] | None = None
    client_id_metadata_document_supported: bool | None = None
    authorization_response_iss_parameter_supported: bool | None = None


class Discovered(NamedTuple):
    metadata: ServiceMetadata
    resource: str | None
    """The server that the tokens are for, exactly as it names itself."""
    scopes: list[str]
    """The scopes that the server says a client should ask for."""


async def discover(
    service: Service, url: str, challenge: Challenge | None, settings: OAuthSettings
) -> Discovered:
    """Find the endpoints, the resource and the scopes. An entry's own settings come first."""
    urls = list(dict.fromkeys([url, *([challenge.url] if challenge else [])]))
    pointer = challenge.metadata_url if challenge else None
    # Behind a proxy, a server may point at an http:// address of its own.
    pointer = pointer if pointer and _is_safe(pointer, url) else None
    places = [place for each in urls for place in resource_metadata_urls(pointer, each)]
    published = await _first_document(service, places, ResourceMetadata)
    if published and not settings.resource and not _covers(published.resource, urls):
        raise Fault(
            "its OAuth metadata is for another server",
            said=f"It names {published.resource}",
            advice='Check the URL. If you trust it, set "oauth.resource" in the entry to that name',
        )
    issuer = next(iter(published.authorization_servers or ()), None) if published else None
    metadata = await _service_metadata(service, url, issuer, challenge, settings)
    if "S256" not in (metadata.code_challenge_methods_supported or ["S256"]):
        raise Fault("its sign-in service lacks PKCE with S256, which MCP requires")
    scopes = (challenge and challenge.scopes) or (published and published.scopes_supported)
    if settings.metadata_url:
        scopes = scopes or metadata.scopes_supported
    resource = settings.resource or (published.resource if published else None)
    return Discovered(metadata, resource, list(scopes or ()))


def require_safe(endpoint: str, server_url: str) -> str:
    """Return the endpoint, or raise if secrets sent to it could be read on the way."""
    if not _is_safe(endpoint, server_url):
        raise Fault("its sign-in uses an address that is not https", said=endpoint)
    return endpoint


async def _service_metadata(
    service: Service,
    url: str,
    issuer: str | None,
    challenge: Challenge | None,
    settings: OAuthSettings,
) -> ServiceMetadata:
    given: dict[str, Any] = {
        "authorization_endpoint": settings.authorization_url,
        "token_endpoint": settings.token_url,
    }
    if all(given.values()) and settings.client_id:
        return ServiceMetadata(**given)
    root = "{}://{}".format(*urlsplit(url))
    places = (
        [settings.metadata_url] if settings.metadata_url else service_metadata_urls(issuer, url)
    )
    found = await _first_document(service, [require_safe(p, url) for p in places], ServiceMetadata)
    if found and not settings.metadata_url and not _is_issuer(found.issuer, issuer or root):
        raise Fault(
            "its sign-in service's metadata names another issuer",
            said=f"It has {found.issuer} for {issuer or root}",
            advice='If you trust it, set "oauth.authServerMetadataUrl" in the entry to its address',
        )
    if not found and (issuer or settings.metadata_url) and not all(given.values()):
        raise Fault("its sign-in service publishes no metadata", said=f"We tried {places[0]}")
    if not found and not challenge:
        raise NoSignIn("it does not ask for a sign-in, and publishes no OAuth metadata")
    # Protocol 2025-03-26 has these default paths, for a server that publishes nothing.
    found = found or ServiceMetadata(
        authorization_endpoint=f"{root}/authorize",
        token_endpoint=f"{root}/token",
        registration_endpoint=f"{root}/register",
    )
    return found.model_copy(update={key: value for key, value in given.items() if value})


async def _first_document(
    service: Service, urls: Iterable[str], kind: type[_Document]
) -> _Document | None:
    """Return the first valid document. If there is none, raise any outage that may hide one."""
    outage = None
    for url in dict.fromkeys(urls):
        try:
            reply = await service.request("GET", url)
            if reply.is_outage:
                raise Fault("its OAuth metadata cannot be read now", said=reply.reason)
            if not reply.is_refusal:
                return kind.model_validate(reply.fields)
        except ValidationError:
            continue
        except Fault as fault:
            # A redirect to another site, such as a home page, only means that it is not there.
            outage = outage if fault.status else outage or fault
    if outage:
        raise outage
    return None


def _covers(resource: str, urls: Iterable[str]) -> bool:
    """True if the resource is one of these URLs, or a parent of one."""
    path = urlsplit(resource).path.rstrip("/") + "/"
    return any(
        origin_of(resource) == origin_of(url) and f"{urlsplit(url).path}/".startswith(path)
        for url in urls
    )


def _is_issuer(published: str | None, expected: str) -> bool:
    """True if metadata names the issuer that it was fetched for. A root slash does not count."""

    def plain(issuer: str) -> str:
        return issuer.removesuffix("/") if urlsplit(issuer).path == "/" else issuer

    return plain(published or "") == plain(expected)


def _is_safe(endpoint: str, server_url: str) -> bool:
    """True for https. Plain http is allowed only if the user already reaches the server by it."""
    parts, server = urlsplit(endpoint), urlsplit(server_url)
    allows_http = server.scheme == "http" or is_loopback(server.hostname or "")
    return bool(parts.hostname) and (
        parts.scheme == "https" or (parts.scheme == "http" and allows_http)
    )
