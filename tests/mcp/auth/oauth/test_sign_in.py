"""Signing in to services that have the quirks of real ones."""

import pytest

from ....servers import free_port

BASIC, POST = "client_secret_basic", "client_secret_post"
METHODS = "token_endpoint_auth_methods_supported"


def assert_signs_in_and_refreshes(person, service):
    person.logs_in()
    service.access.clear()
    assert person.is_known_as() == {"crm": "ann"}


def test_a_public_client_with_a_callback_port_signs_in_as_slack_has_it(person, service):
    port = free_port()
    del service.metadata["registration_endpoint"]
    service.metadata[METHODS] = [POST]
    service.issued = {"ok": True, "token_type": "user"}
    person.has(
        ".mcp.json", crm={"type": "http", "oauth": {"clientId": "1.2", "callbackPort": port}}
    )
    assert_signs_in_and_refreshes(person, service)
    [asked] = service.authorizations
    assert asked["client_id"] == "1.2"
    assert asked["redirect_uri"] == f"http://localhost:{port}/callback"


def test_a_redirect_uri_is_sent_as_it_was_written(person, service):
    uri = f"http://localhost:{free_port()}/oauth/back"
    person.has(crm={"oauth": {"redirectUri": uri}})
    person.logs_in()
    assert service.authorizations[0]["redirect_uri"] == uri
    assert service.registrations[0]["redirect_uris"] == [uri]


def test_the_commands_options_replace_the_entrys_settings(person, service):
    port = free_port()
    person.has(crm={"oauth": {"clientId": "a", "clientSecret": "for-a-only", "callbackPort": 1}})
    person.logs_in("crm", "--client-id", "b", "--port", port)
    assert service.authorizations[0]["redirect_uri"] == f"http://127.0.0.1:{port}/callback"
    assert "for-a-only" not in str(service.token_forms)


@pytest.mark.parametrize("scopes", ["read write", ["read", "write"]], ids=["text", "list"])
def test_only_the_entrys_scopes_are_asked_for(person, service, scopes):
    service.resource["scopes_supported"] = ["read", "write", "admin"]
    person.has(crm={"oauth": {"scopes": scopes}})
    person.logs_in()
    assert service.authorizations[0]["scope"] == "read write"


def test_the_scopes_of_the_whole_sign_in_service_are_not_asked_for(person, service):
    service.metadata["scopes_supported"] = ["read", "admin"]
    person.logs_in()
    assert "scope" not in service.authorizations[0]


def test_an_entrys_own_endpoints_and_audiences_are_used(person, service):
    service.metadata = {}
    oauth = {
        "clientId": "mine",
        "authorizationUrl": f"{service.base}/authorize?tenant=7",
        "tokenUrl": f"{service.base}/token",
        "audiences": ["crm"],
    }
    person.has(crm={"oauth": oauth})
    assert_signs_in_and_refreshes(person, service)
    assert {"tenant": "7", "audience": "crm"}.items() <= service.authorizations[0].items()


@pytest.mark.parametrize("is_supported", [True, False])
def test_a_client_metadata_document_is_the_id_where_it_is_supported(person, service, is_supported):
    service.metadata["client_id_metadata_document_supported"] = is_supported
    person.has(crm={"oauth": {"clientMetadataUrl": "https://app.test/client.json"}})
    person.logs_in()
    expected = "https://app.test/client.json" if is_supported else "client"
    assert service.authorizations[0]["client_id"] == expected


@pytest.mark.parametrize("is_listed", [True, False], ids=["listed", "unlisted"])
@pytest.mark.parametrize("method", [BASIC, POST])
@pytest.mark.parametrize("client", ["by hand", "no public clients", "secret with no method"])
def test_a_client_proves_its_secret_in_the_way_the_service_takes(
    person, service, client, method, is_listed
):
    service.method = method
    service.metadata |= {METHODS: [method]} if is_listed else {}
    service.refuses_public_clients = client == "no public clients"
    if client == "by hand":
        person.has(crm={"oauth": {"clientId": "mine", "clientSecret": "client-secret"}})
    assert_signs_in_and_refreshes(person, service)


QUIRKS = {
    "a token type of its own": lambda s: s.issued.update(token_type="user"),
    "a lifetime as text": lambda s: s.issued.update(expires_in="3600", scope=["read"]),
    "a slash in its issuer": lambda s: s.metadata.update(issuer=f"{s.base}/"),
    "a slash in the server's": lambda s: s.resource.update(authorization_servers=[f"{s.base}/"]),
    "forms unless JSON is asked for": lambda s: setattr(s, "prefers_forms", True),
    "only forms": lambda s: setattr(s, "prefers_forms", "always"),
    "a firewall": lambda s: setattr(s, "wants_agent", True),
    "a redirect": lambda s: setattr(s, "moved_to", "/mcp/"),
    "the right iss": lambda s: s.redirected.update(iss=s.base),
    "no id beside Basic": lambda s: vars(s).update(method=BASIC, refuses_id_beside_basic=True),
}


@pytest.mark.parametrize("quirk", QUIRKS)
def test_a_services_quirk_does_not_stop_a_sign_in_or_a_refresh(person, service, quirk):
    QUIRKS[quirk](service)
    assert_signs_in_and_refreshes(person, service)


def test_a_resource_that_is_a_bare_origin_is_sent_as_published(person, service):
    service.resource["resource"] = service.base
    assert_signs_in_and_refreshes(person, service)
    sent = [each["resource"] for each in service.authorizations + service.token_forms]
    assert sent == [service.base] * 3


def test_offline_access_is_asked_for_where_a_refresh_token_needs_it(person, service):
    service.wants_offline_access = True
    service.resource["scopes_supported"] = ["read"]
    service.metadata["scopes_supported"] = ["read", "admin", "offline_access"]
    assert_signs_in_and_refreshes(person, service)
    assert service.authorizations[0]["scope"] == "read offline_access"


def test_a_proxy_is_not_used_for_a_service_on_this_machine(person, service, monkeypatch):
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    for name in ("http_proxy", "HTTP_PROXY"):
        monkeypatch.setenv(name, f"http://127.0.0.1:{free_port()}")
    assert_signs_in_and_refreshes(person, service)


REFUSED = {
    "does not name the right issuer": lambda s: s.redirected.update(iss="https://other.test"),
    "iss is missing": lambda s: s.metadata.update(
        authorization_response_iss_parameter_supported=True
    ),
    "names another issuer": lambda s: s.metadata.update(issuer="https://other.test"),
    "for another server": lambda s: s.resource.update(resource=f"{s.base}/mc"),
    "not https": lambda s: s.metadata.update(authorization_endpoint="file:///etc/passwd"),
    "lacks PKCE": lambda s: s.metadata.update(code_challenge_methods_supported=["plain"]),
    "--client-id": lambda s: s.metadata.pop("registration_endpoint"),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_a_sign_in_that_cannot_be_trusted_sends_no_code(person, service, state_folder, cause):
    REFUSED[cause](service)
    done = person.types("login")
    assert done.code == 3
    assert cause in done.said
    assert service.token_forms == []
    assert not [*state_folder.rglob("*.json")]


def test_a_refusal_gives_the_services_reason_and_no_secret(person, service):
    service.method = POST
    service.issued = {"error": "plan_expired", "error_description": "client-secret must pay"}
    assert "plan_expired: *** must pay" in person.types("login").said


def test_a_clients_secret_is_not_sent_to_a_service_that_took_its_place(person, service, web):
    service.method, other = POST, web()
    person.has(crm={"oauth": {"clientId": "mine", "clientSecret": "client-secret"}})
    person.logs_in()
    service.metadata["token_endpoint"] = other.connection["url"]
    assert "another sign-in service" in person.types("login").said
    assert other.requests == []


def test_a_server_that_is_down_is_reported_as_such(person):
    person.has(crm={"url": f"http://127.0.0.1:{free_port()}/mcp"})
    assert "nothing answers at its URL" in person.types("login").said


@pytest.mark.parametrize(
    ("oauth", "cause"),
    [
        ({"callbackPort": "soon"}, "must be a port number"),
        ({"clientSecret": "${NO_SUCH_VARIABLE}"}, "NO_SUCH_VARIABLE is not set"),
        ({"redirectUri": "https://app.test/back"}, "must start with http://localhost"),
    ],
)
def test_bad_settings_stop_a_login_and_not_the_stored_tokens(person, oauth, cause):
    person.logs_in()
    person.has(crm={"oauth": oauth})
    done = person.types("login")
    assert done.code == 2
    assert cause in done.said
    assert person.is_known_as() == {"crm": "ann"}


@pytest.mark.parametrize("value", ["Bearer ${NO_SUCH_KEY:-}", "${NO_SUCH_KEY:-}"])
def test_a_header_whose_variable_is_empty_counts_as_absent(person, value):
    person.has(crm={"headers": {"Authorization": value}})
    assert "langchain-toolsearch login" in person.is_known_as()["crm"]
    person.logs_in()
    assert person.is_known_as() == {"crm": "ann"}
