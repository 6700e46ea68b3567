import pytest

from langchain_toolsearch.mcp.auth.redaction import Secrets
from langchain_toolsearch.mcp.resources.description import describe
from langchain_toolsearch.mcp.transport.resource_lists import ResourceEntry

TOKEN = "hunter2-hunter2"


def entry(uri, name="", description=""):
    return ResourceEntry(uri, name, description, "", is_template="{" in uri)


def described(*entries):
    return describe("crm", entries, Secrets({"env": {"API_TOKEN": TOKEN}}))


def test_thousands_of_long_entries_give_a_short_description():
    entries = [entry(f"a://{n}/{'x' * 900}", f"{n}{'y' * 900}", "z" * 9_000) for n in range(3_000)]
    assert len(described(*entries)) < 2_000


def test_a_large_folder_does_not_crowd_out_the_others():
    customers = [entry(f"crm://customers/{n}/card", f"Customer {n}") for n in range(3_000)]
    others = entry("crm://policies/sales/refunds", "Refund policy"), entry("z://{id}", "Invoice")
    start = described(*customers, *others)[:300]
    assert "Refund policy" in start
    assert "Invoice" in start


def test_the_order_of_the_list_does_not_matter():
    entries = [entry(f"a://{n}", f"Page {n}") for n in range(500)]
    assert described(*entries) == described(*reversed(entries))


@pytest.mark.parametrize(
    "secret",
    [
        entry(f"a://{TOKEN}", TOKEN, TOKEN),
        entry("a://b", "x" * 53 + TOKEN),
        entry("postgres://admin:hunter@db/users"),
        entry("a://b", "https://files.test/a?signature=hunter"),
    ],
)
def test_secrets_are_hidden(secret):
    assert "hunter" not in described(secret)


@pytest.mark.parametrize("uri", ["a://find?q={words}", "a://find{?q,page}", "a://{user}@{host}/"])
def test_a_template_stays_whole(uri):
    assert uri in described(entry(uri))


def test_an_entry_stays_on_one_line():
    assert described(entry("a://b", "n", "one\n- two\x1b")).endswith("\n- a://b one - two�")
