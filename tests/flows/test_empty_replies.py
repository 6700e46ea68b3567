"""An empty reply, as Ollama leaves when it drops a call of a tool that was not offered."""

import pytest
from langchain_core.messages import AIMessage

from langchain_toolsearch import LocalEmbeddings, ToolIndex, ToolSearch, searches_in
from langchain_toolsearch.scripted import call
from langchain_toolsearch.search.calls import is_empty

from ..agents import by_keyword, find, use
from ..providers.loopback import GROWING, Loopback
from ..samples import everyday

HOTEL = {"messages": "Please reserve a hotel room."}


class Hosted(LocalEmbeddings):
    """The real model under a class that we do not know, and so must take for a service."""

    def __init__(self):
        super().__init__()
        self.queries = []

    def embed_query(self, text):
        self.queries.append(text)
        return super().embed_query(text)


@pytest.mark.parametrize("loading", ["bind", "dispatch"])
def test_the_match_is_loaded_and_the_model_is_asked_again(seeing, loading):
    search = by_keyword(everyday(), prefetch=0, loading=loading)
    run = seeing(search, [" \n", use(loading, "book_hotel"), "Booked."]).run(HOTEL)
    assert [each.text for each in run.output["messages"][1:]] == ["", "book_hotel ran", "Booked."]


@pytest.mark.parametrize("provider", [*GROWING, "ollama"])
def test_real_clients_send_the_match_in_the_second_request(seeing, provider):
    with Loopback(provider, ["", call("book_hotel"), "Booked."]) as api:
        run = seeing(by_keyword(everyday(), prefetch=0), api.model).run(HOTEL)
    assert ["Reserve a hotel room." in str(body) for body in api.bodies] == [False, True, True]
    assert run.results[0].text == "book_hotel ran"


def test_it_also_helps_after_a_search_that_missed(seeing):
    replies = [find("song"), "", call("book_hotel"), "Booked."]
    run = seeing(by_keyword(everyday(), prefetch=0), replies).run(HOTEL)
    assert run.results[-1].text == "book_hotel ran"
    assert [each["query"] for each in searches_in(run.state)] == ["song", HOTEL["messages"]]


def test_the_model_is_asked_again_only_once(seeing):
    run = seeing(by_keyword(everyday(), prefetch=0), ["", "", "unused"]).run(HOTEL)
    assert len(run.model.requests) == 2


def test_a_run_may_end_in_silence_once_the_match_is_loaded(seeing):
    run = seeing(by_keyword(everyday()), [call("book_hotel"), "", "unused"]).run(HOTEL)
    assert len(run.model.requests) == 2


@pytest.mark.parametrize("text", ["Thanks!", "Tell me about photosynthesis in ferns."])
def test_without_a_confident_match_the_model_is_not_asked_again(seeing, text):
    run = seeing(ToolSearch(everyday(), prefetch=0), ["", "unused"]).run({"messages": text})
    assert len(run.model.requests) == 1


def test_a_hidden_match_is_not_loaded(seeing):
    search = by_keyword(everyday(), prefetch=0, allow=lambda tool, _: "book" not in tool.name)
    assert seeing(search, ["", "unused"]).run(HOTEL).bound == [[]]


@pytest.mark.parametrize(("strategy", "requests"), [("hybrid", 2), ("vector", 1)])
def test_a_hosted_embedding_model_never_gets_the_users_words(seeing, strategy, requests):
    hosted = Hosted()
    index = ToolIndex(everyday(), strategy=strategy, embeddings=hosted)
    run = seeing(ToolSearch(index), ["", "ok"]).run(HOTEL)
    assert len(run.model.requests) == requests
    assert not any("hotel" in query for query in hosted.queries)


@pytest.mark.parametrize(
    "reply",
    [
        AIMessage("", additional_kwargs={"refusal": "I cannot help with that."}),
        AIMessage([], response_metadata={"stop_reason": "refusal"}),
        AIMessage("", response_metadata={"finish_reason": "SAFETY"}),
        AIMessage([{"type": "image", "base64": "AAAA", "mime_type": "image/png"}]),
    ],
)
def test_a_refusal_or_a_picture_is_an_answer(reply):
    assert not is_empty(reply)


def test_thinking_alone_is_no_answer():
    block = {"type": "thinking", "thinking": "Hmm.", "signature": "s"}
    assert is_empty(AIMessage([block], response_metadata={"model_provider": "anthropic"}))
