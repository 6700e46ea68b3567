"""Choosing or registering an OAuth client, and authenticating it at the token endpoint."""

import base64
from collections.abc import Iterator, Sequence
from typing import NamedTuple
from urllib.parse import quote

from ...config.oauth import OAuthSettings
from ...faults import Fault
from .discovery import ServiceMetadata
from .service import Service, TokenRequest

_PUBLIC, _BASIC, _POST = "none", "client_secret_basic", "client_secret_post"
_REGISTER_BY_HAND = (
    'Register a client with the service, and put its "clientId" and "callbackPort" in the '
    'entry\'s "oauth" block, or pass --client-id and --port'
)


class OAuthClient(NamedTuple):
    id: str
    secret: str = ""
    methods: Sequence[str] = (_PUBLIC,)
    """The ways to authenticate at the token endpoint, with the likeliest first."""

    def token_requests(self, url: str, form: dict[str, str]) -> Iterator[TokenRequest]:
        """Yield the request in each form that the service might want."""
        named = form | {"client_id": self.id}
        for method in self.methods:
            if method == _BASIC:
                pair = f"{quote(self.id, safe='')}:{quote(self.secret, safe='')}"
                headers = {"Authorization": f"Basic {base64.b64encode(pair.encode()).decode()}"}
                # Some services need the id in the form too, and others refuse it there.
                yield TokenRequest(url=url, form=named, headers=headers)
                yield TokenRequest(url=url, form=form, headers=headers)
            else:
                secret = {"client_secret": self.secret} if method == _POST else {}
                yield TokenRequest(url=url, form=named | secret, headers={})


async def client_for(
    service: Service,
    metadata: ServiceMetadata,
    settings: OAuthSettings,
    redirect_uri: str,
    scopes: Sequence[str],
) -> OAuthClient:
    """Choose in MCP's order: the entry's own client, its metadata document, or a registration."""
    if settings.client_id and settings.client_secret:
        methods = _listed_first([_POST, _BASIC], metadata)
        return OAuthClient(settings.client_id, settings.client_secret, methods)
    if settings.client_id:
        return OAuthClient(settings.client_id)
    if settings.client_metadata_url and metadata.client_id_metadata_document_supported:
        return OAuthClient(settings.client_metadata_url)
    if not metadata.registration_endpoint:
        raise Fault("its sign-in service does not register clients", advice=_REGISTER_BY_HAND)
    about = {
        "client_name": "langchain-toolsearch",
        "application_type": "native",
        "redirect_uris": [redirect_uri],
        "grant_types": ["authorization_code", "refresh_token"],
        "response_types": ["code"],
        **({"scope": " ".join(scopes)} if scopes else {}),
    }
    refusals = []
    # A service may refuse public clients without saying so in its metadata.
    for asked in _listed_first([_PUBLIC, _BASIC, _POST], metadata):
        body = about | {"token_endpoint_auth_method": asked}
        reply = await service.request("POST", metadata.registration_endpoint, json=body)
        if not reply.is_refusal and (id_ := reply.fields.get("client_id")):
            if not (secret := reply.fields.get("client_secret")):
                return OAuthClient(str(id_))
            given = reply.fields.get("token_endpoint_auth_method")
            # RFC 7591 makes Basic the default for a secret that comes with no method.
            likely = [given, None if asked == _PUBLIC else asked]
            likely += _listed_first([_BASIC, _POST, _PUBLIC], metadata)
            known = [str(each) for each in likely if each in (_PUBLIC, _BASIC, _POST)]
            return OAuthClient(str(id_), str(secret), list(dict.fromkeys(known)))
        refusals.append(reply.reason if reply.is_refusal else "Its answer has no client_id")
        if reply.is_outage or reply.status == 404:
            break
    advice = "Try again later" if reply.is_outage else _REGISTER_BY_HAND
    raise Fault("its sign-in service did not register us", said=refusals[0], advice=advice)


def _listed_first(methods: list[str], metadata: ServiceMetadata) -> list[str]:
    listed = metadata.token_endpoint_auth_methods_supported or ()
    return sorted(methods, key=lambda method: method not in listed)
