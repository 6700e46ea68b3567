import pytest
from langchain.chat_models import init_chat_model
from langchain_anthropic import ChatAnthropic
from langchain_google_genai import ChatGoogleGenerativeAI
from langchain_ollama import ChatOllama
from langchain_openai import ChatOpenAI

from langchain_toolsearch.agent.clients import target_of
from langchain_toolsearch.scripted import ScriptedModel

RESPONSES = {"use_responses_api": True}


class OnBedrock(ScriptedModel):
    model_id: str
    replies: tuple = ()


@pytest.mark.parametrize(
    ("client", "name", "options", "way"),
    [
        (ChatAnthropic, "claude-opus-5-5", {}, "anthropic"),
        (ChatAnthropic, "claude-opus-4-8", {}, "anthropic"),
        (ChatAnthropic, "claude-sonnet-5", {}, "bind"),
        (ChatAnthropic, "claude-haiku-4-5-20251001", {}, "bind"),
        (ChatAnthropic, "claude-opus-9", {}, "dispatch"),
        (ChatOpenAI, "gpt-5.5", RESPONSES, "openai"),
        (ChatOpenAI, "gpt-5.5", RESPONSES | {"output_version": "v0"}, "bind"),
        (ChatOpenAI, "gpt-4.1", {}, "bind"),
        (ChatOpenAI, "anthropic/claude-sonnet-5.5", {}, "dispatch"),
        (ChatGoogleGenerativeAI, "gemini-4-neon", {}, "bind"),
        (ChatOllama, "qwen3", {}, "bind"),
    ],
)
def test_the_way_goes_by_the_client_and_the_model(client, name, options, way):
    model = client(model=name, api_key="none", **options)
    assert (
        target_of(model, None).mode.name == target_of(model.bind(stop=["x"]), None).mode.name == way
    )


@pytest.mark.parametrize(
    ("name", "way"),
    [
        ("us.anthropic.claude-fable-5-1-v1:0", "dispatch"),
        ("anthropic.claude-sonnet-5-20260630-v1:0", "bind"),
        ("anthropic.claude-3-5-sonnet-20241022-v2:0", "bind"),
    ],
)
def test_claude_behind_another_client_is_dispatched_if_it_checks_its_prefix(name, way):
    assert target_of(OnBedrock(model_id=name), None).mode.name == way


def test_a_configurable_model_counts_as_the_one_that_it_stands_for():
    model = init_chat_model("anthropic:claude-opus-5-5", configurable_fields="any", api_key="none")
    assert target_of(model, None).mode.name == "anthropic"
