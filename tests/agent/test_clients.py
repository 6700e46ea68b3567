import pytest
from langchain.agents.middleware import wrap_model_call
from langchain.chat_models import init_chat_model
from langchain_core.runnables import ConfigurableField, RunnableLambda

from langchain_toolsearch.agent.clients import target_of
from langchain_toolsearch.scripted import ScriptedModel, call

from ..agents import Driver, by_keyword, load
from ..providers.loopback import Loopback
from ..samples import make

PROFILE = "arn:aws:bedrock:us-east-1:123456789012:application-inference-profile/a1b2c3"
OLD, NEW = "claude-sonnet-4-5", "claude-sonnet-5-5"


def client(provider, name, **options):
    with Loopback(provider, [], model=name, **options) as api:
        return api.model


def mode_of(model, /, **configurable):
    """The loading mode that is chosen during a run with this config."""
    choose = RunnableLambda(lambda _: target_of(model, None).mode.name)
    return choose.invoke(None, {"configurable": configurable})


@pytest.mark.parametrize(
    ("provider", "name", "options", "mode"),
    [
        ("anthropic", "claude-opus-5-5", {}, "anthropic"),
        ("anthropic", "claude-opus-4-8", {}, "anthropic"),
        ("anthropic", "claude-sonnet-5", {}, "bind"),
        ("anthropic", "claude-haiku-4-5-20251001", {}, "bind"),
        ("anthropic", "claude-opus-9", {}, "dispatch"),
        ("anthropic", "claude-opus-latest", {}, "dispatch"),
        ("responses", "gpt-5.5", {}, "openai"),
        ("responses", "gpt-5.5", {"output_version": "v0"}, "bind"),
        ("openai", "gpt-4.1", {}, "bind"),
        ("openai", "anthropic/claude-sonnet-5.5", {}, "dispatch"),
        ("gemini", "gemini-4-neon", {}, "bind"),
        ("ollama", "qwen3", {}, "bind"),
        ("bedrock", "us.anthropic.claude-opus-5-5", {}, "dispatch"),
        ("bedrock", "m", {"profile": {"mid_conversation_tools": True}}, "dispatch"),
        ("bedrock", PROFILE, {}, "dispatch"),
        ("converse", "us.anthropic.claude-opus-5-5", {}, "dispatch"),
        ("converse", "us.amazon.nova-pro-v1:0", {}, "bind"),
        ("openrouter", "~anthropic/claude-opus-latest", {}, "dispatch"),
        ("openrouter", "anthropic/claude-3.5-sonnet", {}, "bind"),
    ],
)
def test_the_loading_mode_depends_on_the_client_and_the_model(provider, name, options, mode):
    model = client(provider, name, **options)
    assert mode_of(model) == mode_of(model.bind(stop=["x"])) == mode


class Unknown(ScriptedModel):
    model_id: str
    replies: tuple = ()


@pytest.mark.parametrize(
    ("name", "mode"),
    [
        ("us.anthropic.claude-fable-5-1-v1:0", "dispatch"),
        ("anthropic.claude-sonnet-5-20260630-v1:0", "bind"),
        ("anthropic.claude-3-5-sonnet-20241022-v2:0", "bind"),
        ("claude-5.5-Opus@20261001", "dispatch"),
        ("opus", "dispatch"),
        ("octopus-v2", "bind"),
    ],
)
def test_claude_behind_another_client_is_dispatched_if_it_checks_its_prefix(name, mode):
    assert mode_of(Unknown(model_id=name)) == mode


def test_a_configurable_model_counts_as_the_one_that_it_stands_for():
    model = init_chat_model("anthropic:claude-opus-5-5", configurable_fields="any", api_key="none")
    assert mode_of(model) == "anthropic"
    assert mode_of(model, model=f"anthropic:{OLD}") == "bind"


def test_a_model_that_is_named_by_bind_counts():
    assert mode_of(client("anthropic", OLD).bind(model=NEW)) == "dispatch"


def test_the_alternative_that_the_config_chooses_counts():
    field, claude = ConfigurableField(id="llm"), client("anthropic", NEW)
    model = client("openai", "gpt-4.1").configurable_alternatives(field, claude=claude)
    assert mode_of(model) == "bind"
    assert mode_of(model, llm="claude") == "dispatch"
    assert mode_of(model.with_config(configurable={"llm": "claude"})) == "anthropic"


def test_a_model_that_a_configurable_field_names_counts():
    model = client("anthropic", OLD).configurable_fields(model=ConfigurableField(id="name"))
    assert mode_of(model) == "bind"
    assert mode_of(model.with_config(configurable={"name": NEW})) == "dispatch"


def two_searches(api, kind, model, **options):
    api.script([load("a"), call("a"), load("b"), call("b"), "ok"])
    return Driver(kind, "sync", by_keyword([make("a"), make("b")]), model, **options).run()


@pytest.mark.parametrize("kind", ["agent", "middleware"])
def test_claude_as_an_alternative_keeps_its_prefix(kind):
    with Loopback("claude 5.5", []) as api, Loopback("openai", []) as other:
        model = other.model.configurable_alternatives(ConfigurableField(id="llm"), claude=api.model)
        run = two_searches(api, kind, model.with_config(configurable={"llm": "claude"}))
    assert run.results[-1].text == "b ran"
    assert api.only_grew()


def test_claude_that_middleware_names_in_the_settings_keeps_its_prefix():
    @wrap_model_call
    def upgrade(request, handler):
        return handler(request.override(model_settings={"model": NEW}))

    with Loopback("anthropic", []) as api:
        two_searches(api, "middleware", api.model, after=[upgrade])
    assert [body["model"] for body in api.bodies] == [NEW] * 5
    assert api.only_grew()
