import json

import pytest

from langchain_toolsearch.mcp.config import read_config
from langchain_toolsearch.mcp.config.oauth import OAUTH, OAuthSettings

CODEX = """
mcp_oauth_callback_port = 4321
[mcp_servers.s]
url = "https://x.test/mcp"
scopes = ["read"]
oauth_resource = "api://crm"
oauth.client_id = "id"
"""


@pytest.mark.parametrize(
    ("file", "entry", "expected"),
    [
        (
            ".cursor/mcp.json",
            {"auth": {"CLIENT_ID": "id", "CLIENT_SECRET": "${env:SECRET}", "scopes": ["a", "b"]}},
            {"client_secret": "s3", "scopes": ("a", "b")},
        ),
        (
            ".gemini/settings.json",
            {"oauth": {"enabled": True, "clientId": "id", "clientSecret": "$SECRET"}},
            {"client_secret": "s3", "redirect_uri": "http://localhost:7777/oauth/callback"},
        ),
        (
            ".mcp.json",
            {"oauth": {"clientId": "id", "authServerMetadataUrl": "https://id.test/m"}},
            {"metadata_url": "https://id.test/m", "redirect_uri": "http://localhost:0/callback"},
        ),
        (
            "mcp.json",
            {"auth": "oauth", "oauth": {"client_id": "id", "callbackPort": "80", "scope": "a b"}},
            {"redirect_uri": "http://localhost:80/callback", "scopes": ("a", "b")},
        ),
    ],
    ids=["Cursor", "Gemini CLI", "Claude Code", "other spellings"],
)
def test_each_programs_block_is_read(tmp_path, monkeypatch, file, entry, expected):
    monkeypatch.setenv("SECRET", "s3")
    (path := tmp_path / file).parent.mkdir(exist_ok=True)
    path.write_text(json.dumps({"mcpServers": {"s": {"url": "https://x.test/mcp", **entry}}}))
    assert read_config(path)["s"][OAUTH] == OAuthSettings(client_id="id", **expected)


def test_codexs_keys_outside_the_block_are_read(tmp_path):
    (tmp_path / "config.toml").write_text(CODEX)
    assert read_config(tmp_path / "config.toml")["s"][OAUTH] == OAuthSettings(
        client_id="id",
        scopes=("read",),
        resource="api://crm",
        redirect_uri="http://127.0.0.1:4321/callback",
    )
