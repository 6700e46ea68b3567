"""An entry's settings for `login`, under the keys that each MCP host uses for them."""

from dataclasses import dataclass, field

from ...errors import ConfigError
from .hosts import CLAUDE_CODE, CODEX, Host
from .values import Table, folded
from .variables import Variables

OAUTH = "_oauth"
"""The key under which a connection holds its `OAuthSettings`, or the `ConfigError` in them."""

_TEXTS = {
    "clientId": "client_id",
    "clientSecret": "client_secret",
    "clientMetadataUrl": "client_metadata_url",
    "redirectUri": "redirect_uri",
    "authServerMetadataUrl": "metadata_url",
    "authorizationUrl": "authorization_url",
    "tokenUrl": "token_url",
    "resource": "resource",
}


@dataclass(frozen=True)
class OAuthSettings:
    """How to sign in to one server. Whatever is empty is discovered, or has a default."""

    client_id: str = ""
    client_secret: str = field(default="", repr=False)
    client_metadata_url: str = ""
    """A document that describes the client, for services that take its URL as the client's id."""
    redirect_uri: str = ""
    """Where the browser returns to. Port 0 stands for any free port."""
    scopes: tuple[str, ...] = ()
    scopes_are_a_limit: bool = False
    """True if no other scope may be asked for, even when the server demands one."""
    audiences: tuple[str, ...] = ()
    metadata_url: str = ""
    authorization_url: str = ""
    token_url: str = ""
    resource: str = ""


def read_oauth(entry: Table, document: Table, host: Host, variables: Variables) -> OAuthSettings:
    # Cursor's block is called `auth`. Other hosts use that key for the name of a method.
    blocks = [block for key in ("auth", "oauth") if isinstance(block := entry.get(key), dict)]
    if host is CODEX:
        outside = {
            "scopes": entry.get("scopes"),
            "resource": entry.get("oauth_resource"),
            "callbackPort": document.get("mcp_oauth_callback_port"),
            "redirectUri": document.get("mcp_oauth_callback_url"),
        }
        blocks.insert(0, outside)
    given = {folded(key): value for block in blocks for key, value in block.items()}

    def text(key: str) -> str:
        return variables.expand(given.get(folded(key)) or "", key).strip()

    def words(key: str) -> tuple[str, ...]:
        value = given.get(key) or []
        items = value if isinstance(value, list) else [value]
        return tuple(word for item in items for word in variables.expand(item, key).split())

    texts = {ours: text(key) for key, ours in _TEXTS.items()}
    if port := text("callbackPort"):
        if not (port.isdecimal() and len(port) < 6 and int(port) < 2**16):
            raise ConfigError('"callbackPort" must be a port number, from 1 to 65535')
        address = "127.0.0.1" if host is CODEX else "localhost"
        texts["redirect_uri"] = texts["redirect_uri"] or f"http://{address}:{port}/callback"
    if texts["client_id"]:
        texts["redirect_uri"] = texts["redirect_uri"] or host.redirect_uri
    scopes = words("scopes") or words("scope")
    return OAuthSettings(
        scopes=scopes,
        scopes_are_a_limit=bool(scopes) and host is CLAUDE_CODE,
        audiences=words("audiences"),
        **texts,
    )
