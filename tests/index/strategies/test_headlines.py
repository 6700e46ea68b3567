import pytest

from langchain_toolsearch import ToolIndex
from langchain_toolsearch.index.relevance import relevant
from langchain_toolsearch.index.tool_index import core_of

from ...samples import everyday, found, make

pytestmark = pytest.mark.parametrize("strategy", ["hybrid", "keyword"])

NOTES = (
    "Any user with pull access to a repository may do this, unless the owner has disabled it, in "
    "which case the API returns a 410 status. This endpoint triggers notifications, and calling "
    "it too quickly may result in secondary rate limiting. It supports these custom media types: "
    "raw markdown, plain text and rendered HTML."
)
SIBLINGS = {
    "issues_create_comment": "Create an issue comment. Creates a comment on an issue.",
    "create_issue_type": "Create issue type. Create a new issue type.",
    "create_issue_field": "Create issue field. Creates a new issue field.",
}


def beside_siblings(tool, strategy):
    siblings = [make(name, description) for name, description in SIBLINGS.items()]
    return ToolIndex([*siblings, tool, *everyday()], strategy=strategy)


@pytest.mark.parametrize(
    "tool",
    [
        make("issues_create", f"Create an issue. {NOTES}"),
        make("post_v3", f"Create an issue. {NOTES}"),
        make("post_v3", f"\n## Creates an issue\n{NOTES}"),
        make("post_v3", f"[tracker] Create an issue. {NOTES}"),
        make("post_v3", NOTES, metadata={"title": "Create an issue"}),
        make("issues_create", NOTES),
    ],
)
def test_a_long_description_does_not_drown_a_headline_that_the_query_restates(tool, strategy):
    assert found(beside_siblings(tool, strategy), "Create an issue")[0] == tool.name


def test_the_order_of_words_tells_two_headlines_apart(strategy):
    both = "It reads Celsius to Fahrenheit tables, and Fahrenheit to Celsius tables."
    up = make("a", f"Convert Celsius to Fahrenheit. {both} {NOTES}")
    down = make("b", f"Convert Fahrenheit to Celsius. {both}")
    index = ToolIndex([up, down, *everyday()], strategy=strategy)
    assert found(index, "convert celsius to fahrenheit")[0] == "a"


def test_a_restated_headline_does_not_cut_a_tool_that_does_the_same(strategy):
    other = make("gmail_send_message", "Send a new email from your Gmail account.")
    tools = [make("send_email", "Send an email."), other, *everyday()[1:]]
    hits = relevant(core_of(ToolIndex(tools, strategy=strategy)), "send an email", 5).hits
    assert [hit.tool.name for hit in hits][:2] == ["send_email", "gmail_send_message"]


def test_explain_says_when_the_query_restates_a_headline(strategy):
    index = beside_siblings(make("post_v3", f"Create an issue. {NOTES}"), strategy)
    [hit] = index.search("create an issue", k=1)
    assert "restates its name, title or first sentence: 1.00" in index.explain("create issue", hit)
    assert "restates" not in index.explain("rate limiting of an issue", hit)
