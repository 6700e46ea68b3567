from statistics import fmean

import pytest
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import HumanMessage

from langchain_toolsearch import ToolIndex, ToolSearch, origin
from langchain_toolsearch.files.cases import read_cases
from langchain_toolsearch.files.definitions import read_definitions
from langchain_toolsearch.scripted import call

from ..agents import Driver, find
from ..providers.loopback import GROWING, Loopback
from ..samples import Watched, data_file, everyday

HOTEL = {"messages": "Hello! Please book me a hotel room in Rome."}


@pytest.fixture(scope="module")
def index():
    return ToolIndex(everyday())


def first_request(index, text, **options):
    run = Driver("agent", "sync", ToolSearch(index, **options), ["ok"])
    return run.run({"messages": [HumanMessage(text)]}).bound[0]


def test_the_model_calls_at_once_and_can_still_search(drive, index):
    replies = [call("book_hotel"), find("play a song"), "ok", call("send_email"), "ok"]
    run = drive(ToolSearch(index, prefetch=5), replies).run(HOTEL)
    assert run.results[0].text == "book_hotel ran" and "play_music" in run.bound[2]
    assert run.run({"messages": "Now email it to Ann."}).results[-1].text == "send_email ran"


@pytest.mark.parametrize("provider", GROWING)
def test_it_keeps_the_prefix(seeing, index, provider):
    with Loopback(provider, [call("book_hotel"), "ok", call("send_email"), "ok"]) as api:
        run = seeing(ToolSearch(index), api.model).run(HOTEL)
        run.run({"messages": "Now email it to Ann."})
    assert [each.text for each in run.results] == ["book_hotel ran", "send_email ran"]
    assert api.only_grew() and "Reserve a hotel room." in str(api.bodies[0])


def test_it_is_on_by_default(drive, index):
    run = drive(ToolSearch(index), [call("book_hotel"), "ok"]).run(HOTEL)
    assert run.results[0].text == "book_hotel ran"


def test_zero_gives_the_plain_search_flow(drive, index):
    assert drive(ToolSearch(index, prefetch=0), ["ok"]).run(HOTEL).bound == [[]]


@pytest.mark.parametrize(
    "text",
    [
        *["Hi", "Hello, how are you today?", "Thanks, that's all!", "ok", "Bonjour !", "", "🙂"],
        "Tell me about photosynthesis in ferns.",
        [{"type": "image", "url": "https://example.com/a.png"}],
    ],
)
def test_what_asks_for_no_tool_loads_none(index, text):
    assert first_request(index, text) == []


@pytest.mark.parametrize("form", ["{ask}\n\n{text}", "{text}\n\n{ask}"])
def test_a_pasted_document_of_any_length_is_no_error(index, form):
    text = "The quick brown fox jumps over the lazy dog. " * 100_000
    ask = "Translate this text into French."
    assert "translate_text" in first_request(index, form.format(ask=ask, text=text))


def test_it_obeys_allow_and_the_limits(index):
    text = "Book a flight to Rome. Then reserve a hotel room."
    assert set(first_request(index, text)) >= {"book_flight", "book_hotel"}
    assert "book_hotel" not in first_request(index, text, allow=lambda t, _: "hotel" not in t.name)
    assert len(first_request(index, text, max_loaded=1)) == 1
    assert first_request(index, text, max_tokens=1) == []


def test_an_embedding_outage_does_not_stop_the_run(caplog):
    model = Watched()
    index = ToolIndex(everyday(), embeddings=model, strategy="vector")
    model.down = True
    assert (
        first_request(index, "Book a hotel.", prefetch=5) == []
        and "Nothing was prefetched" in caplog.text
    )


def test_it_shows_in_traces(drive, index):
    events = []

    class Recorder(BaseCallbackHandler):
        def on_custom_event(self, name, data, **kwargs):
            events.append(data)

    drive(ToolSearch(index, prefetch=1), ["ok"]).run(HOTEL, config={"callbacks": [Recorder()]})
    assert [(each["prefetch"], each["hits"][0]["name"]) for each in events] == [
        (True, "book_hotel")
    ]


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: ToolSearch(ToolIndex(strategy="regex"), prefetch=5), "no pattern"),
        (lambda: ToolSearch(ToolIndex(strategy="keyword"), prefetch=True), "number of tools"),
        (
            lambda: ToolSearch([], prefetch=5, loading="dispatch").tools_for({"messages": []}),
            "SearchModelNode",
        ),
    ],
)
def test_where_it_cannot_work_it_raises(build, message):
    with pytest.raises(ValueError, match=message):
        build()


@pytest.mark.parametrize(("name", "share"), [("bfcl", 0.85), ("azure", 0.95)])
def test_public_requests_have_their_tool_in_the_first_call(name, share):
    search = ToolSearch(read_definitions(data_file(name, "tools.jsonl")))

    def has_it(case):
        tools = search.tools_for({"messages": [HumanMessage(case.query)]})
        return any(origin(tool).path in case.relevant for tool in tools)

    assert fmean(map(has_it, read_cases(data_file(name, "queries.jsonl")))) >= share
