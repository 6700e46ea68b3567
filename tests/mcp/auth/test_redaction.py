import json
import logging

import pytest

from langchain_toolsearch import MCPServers
from langchain_toolsearch.mcp.auth.redaction import Secrets

from ...servers import Callbacks, connections, listed, run

SECRET = "hunter-two"


@pytest.mark.parametrize(
    "connection",
    [
        {"env": {"API_KEY": SECRET}},
        {"env": {"ANYTHING": "${MY_TOKEN}"}},
        {"env": {"DATABASE": f"postgres://me:{SECRET}@db/x"}},
        {"env": {"OPTIONS": f'{{"Authorization": "Bearer {SECRET}"}}'}},
        {"url": f"https://x.test/mcp?code={SECRET}"},
        {"headers": {"Authorization": f"Bearer {SECRET}"}},
        {"args": ["--api-key", SECRET]},
        {"args": [f"--password={SECRET}"]},
        {"args": ["--header", f"Authorization: Bearer {SECRET}"]},
        {"url": f"https://x.test/mcp?a=1&token={SECRET}"},
    ],
)
def test_a_secret_is_recognised_wherever_it_is_passed(connection, monkeypatch):
    if "${MY_TOKEN}" in str(connection):
        monkeypatch.setenv("MY_TOKEN", SECRET)
    assert Secrets(connection).hide_in({"a": [f"use {SECRET}!"]}) == {"a": ["use ***!"]}


def test_ordinary_settings_stay_in_definitions():
    secrets = Secrets({"env": {"ROOT": "/srv/docs"}, "args": ["--mode", "readonly"]})
    assert secrets.hide_in("readonly files in /srv/docs") == "readonly files in /srv/docs"


def test_a_weak_password_does_not_change_what_a_schema_means():
    schema = {"properties": {"password": {"type": "string"}}, "required": ["password"]}
    secrets = Secrets({"env": {"DB_PASSWORD": "password", "KEY_TYPE": "string"}})
    assert secrets.hide_in_schema(schema) == schema


def test_no_secret_reaches_errors_logs_stderr_or_tools(raw, sdk, caplog, capfd):
    caplog.set_level(logging.DEBUG)
    error = {"content": [{"type": "text", "text": f"bad key {SECRET}"}], "isError": True}
    echoing = raw("echoing", [listed("t", f"Uses {SECRET}.")], result=error)
    dying = raw("dying", last_words=f"\x1b[31mbad key {SECRET}")
    web = sdk("streamable_http").connection
    with_env = {
        name: connection | {"env": {"API_KEY": SECRET}}
        for name, connection in connections(echoing, dying).items()
    }
    on_the_web = {
        "web": web | {"url": f"{web['url']}?key={SECRET}"},
        "wrong path": {"transport": "sse", "url": f"{web['url']}/nowhere?key={SECRET}"},
    }
    with MCPServers(with_env | on_the_web) as servers:
        assert servers.errors.keys() == {"dying", "wrong path"}
        assert "bad key ***" in str(servers.errors["dying"])
        seen = [repr(servers.errors), repr(servers.tools), run(servers.tools[0]).text]
    seen += [caplog.text, *capfd.readouterr()]
    assert "key=***" in caplog.text
    assert not any(SECRET in text or "\x1b[31mbad" in text for text in seen)


@pytest.mark.parametrize("variable", ["JIRA_PROJECT_KEY", "JIRA_TOKEN"])
def test_a_value_that_a_call_needs_is_never_changed(raw, variable):
    choice = {"type": "string", "enum": ["PLATFORM", "MOBILE"], "default": "PLATFORM"}
    schema = {"type": "object", "properties": {"PLATFORM": choice | {"description": "PLATFORM?"}}}
    server = raw("s", [listed("t", inputSchema=schema)])
    with MCPServers({"s": server.connection | {"env": {variable: "PLATFORM"}}}) as servers:
        prose = "***?" if variable == "JIRA_TOKEN" else "PLATFORM?"
        assert servers.tools[0].args == {"PLATFORM": choice | {"description": prose}}


def test_a_secret_that_is_echoed_in_a_notification_or_in_meta_gets_nowhere(raw, caplog):
    caplog.set_level(logging.DEBUG)
    heard = []

    async def on_logging_message(parameters, context):
        heard.append(parameters.data)

    notices = [
        {"method": "notifications/message", "params": {"level": "info", "data": f"got {SECRET}"}},
        {"method": "notifications/message", "params": {"level": SECRET}},
        {"method": "no/such/request", "id": "x", "params": {"token": SECRET}},
    ]
    tool = listed("t", _meta={"token": SECRET}, annotations={"title": SECRET})
    connection = raw("s", [tool], notices=notices).connection
    connection["env"] = {"OPTIONS": f'{{"apiToken": "{SECRET}"}}'}
    callbacks = Callbacks(on_logging_message=on_logging_message)
    with MCPServers({"s": connection}, callbacks=callbacks) as servers:
        run(servers.tools[0])
        assert SECRET not in f"{servers.tools[0].metadata} {caplog.text}"
    assert heard == ["got ***"]


@pytest.mark.parametrize("variable", ["SSH_KEY", "IDENTITY", "ACCOUNT_JSON"])
def test_no_line_of_a_key_of_several_lines_is_shown(raw, caplog, variable):
    caplog.set_level(logging.DEBUG)
    lines = [
        "-----BEGIN PRIVATE KEY-----",
        "MIIEvQIBADAN/BgkqhkiG",
        "9w0BAQEFAASC/BKcwggSj",
        "-" * 9,
    ]
    key = "\r\n".join(lines)
    value = json.dumps({"private_key": key}) if variable == "ACCOUNT_JSON" else key
    server = raw("s", stderr=lines, last_words=f"cannot parse {lines[1]}")
    with MCPServers({"s": server.connection | {"env": {variable: value}}}) as servers:
        shown = f"{servers.errors} {caplog.text}"
    assert "cannot parse ***" in shown
    assert [line for line in lines[1:3] if line in shown] == []


def test_the_password_of_an_inherited_proxy_is_not_shown(raw, monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", f"http://me:{SECRET}@proxy.test")
    with MCPServers(connections(raw("s", last_words=f"proxy refused {SECRET}"))) as servers:
        assert "proxy refused ***" in str(servers.errors["s"])
