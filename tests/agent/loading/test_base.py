"""What every loading mode does with a tool's `extras`."""

import json

import pytest

from langchain_toolsearch.scripted import call

from ...agents import Driver, by_keyword, load
from ...providers.loopback import BINDING, GROWING, Loopback
from ...samples import make
from ...schema_samples import TEXT, with_property

every_mode = pytest.mark.parametrize("provider", BINDING + GROWING)
found_or_always = pytest.mark.parametrize("always", [(), "mail"], ids=["found", "always"])


def sent_with(extras, provider, always=(), kind="middleware", **options):
    tool = make("mail", schema=with_property(TEXT), extras=extras)
    with Loopback(provider, [load("mail"), call("mail"), "ok"]) as api:
        run = Driver(kind, "sync", by_keyword([tool], always=always, **options), api.model).run()
    assert run.results[-1].text == "mail ran"
    return api


@every_mode
@found_or_always
def test_input_examples_reach_the_model_once(provider, always):
    api = sent_with({"input_examples": [{"x": "ann@example.com"}]}, provider, always)
    assert json.dumps(api.bodies[-1]).count("ann@example.com") == 1


@pytest.mark.parametrize("provider", ["anthropic", "claude 5.5"])
def test_anthropic_gets_input_examples_in_their_own_field(provider):
    api = sent_with({"input_examples": [{"x": "a"}]}, provider)
    assert api.definitions["mail"]["input_examples"] == [{"x": "a"}]


@every_mode
@found_or_always
def test_defer_loading_is_never_sent(provider, always):
    assert "defer_loading" not in json.dumps(
        sent_with({"defer_loading": True}, provider, always).bodies
    )


def test_defer_loading_is_not_sent_through_tools_for(loading):
    api = sent_with({"defer_loading": True}, "anthropic", kind="node", loading=loading)
    assert "defer_loading" not in json.dumps(api.bodies)
