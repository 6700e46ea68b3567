import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from langchain_toolsearch.hint_writing.prompts import HINTS
from langchain_toolsearch.hint_writing.replies import MAX_TEXT, texts_in
from langchain_toolsearch.index.documents import document_of

from ..samples import make

ENTRY = {"summary": "Sends {mail}", "keywords": ["post", "smtp"], "requests": ['Say "hi" [now]']}
TEXTS = ["Sends {mail}", "post", "smtp", 'Say "hi" [now]']
PLAIN = json.dumps({"send": ENTRY})
DRAFT = json.dumps({"read": {"summary": "a draft"}})


def read(reply, names=("send", "read")):
    batch = [document_of(make(name, server="mail")) for name in names]
    return {each.name: texts for each, texts in texts_in(reply, batch, HINTS.fields).items()}


@pytest.mark.parametrize(
    "reply",
    [
        PLAIN,
        f"Sure! Here's the {{JSON}} [1], 5\" long:\n```json\n{PLAIN}\n```\nAnything else?",
        f"<think>Maybe {DRAFT}</think>{PLAIN}",
        f"Maybe {DRAFT}</think>{PLAIN}",
        json.dumps({"tools": {"send": ENTRY}}, indent=2),
        json.dumps([{"name": "send", **ENTRY}]),
        json.dumps({"<name>": {"tool": "send", **ENTRY}}),
        json.dumps({"mail/send": ENTRY}),
        json.dumps({"Send": ENTRY}),
        json.dumps({"send": TEXTS}),
        json.dumps({"send": ENTRY | {"keywords": "post, smtp"}}),
        json.dumps({"send": dict(reversed(ENTRY.items()))}),
        json.dumps({"send": ENTRY, "wipe_disk": ENTRY, "read": {"summary": "...", "keywords": 7}}),
        '{"other": {"summary": "SmolLM3 opened each entry anew"}, ' + PLAIN[:-1],
        PLAIN.replace("requests", "example_requests"),
        PLAIN.replace('"smtp"],', '"smtp",]'),
        PLAIN[:-1] + ', "read": {"summary": "Reads", "keywords": ["inbox"], "requests": ["Show m',
    ],
)
def test_a_reply_is_read_however_it_is_wrapped(reply):
    assert read(reply) == {"send": TEXTS}


@pytest.mark.parametrize(
    "reply",
    [
        "",
        "I cannot help with that.",
        f"<think>Maybe {DRAFT} or",
        json.dumps(ENTRY),
        json.dumps({"name": "send", "description": "An echo.", "parameters": ["to"]}),
        pytest.param("[" * 400_000, id="nested"),
    ],
)
def test_a_reply_with_no_entry_gives_nothing(reply):
    assert read(reply) == {}


def test_a_lone_tool_needs_no_name_but_may_not_have_another():
    assert read(json.dumps(ENTRY), ["send"]) == {"send": TEXTS}
    assert read(json.dumps({"wipe": ENTRY}), ["send"]) == {}


def test_a_tool_may_be_named_like_a_field():
    reply = json.dumps({"keywords": ENTRY, "send": ENTRY | {"summary": "Other"}})
    assert read(reply, ["keywords", "send"]) == {"keywords": TEXTS, "send": ["Other", *TEXTS[1:]]}


def test_hints_are_bounded_and_printable():
    many = [f"\x1b[2J\ud800 {number}\n" + "long " * 99 for number in range(99)]
    entry = {"summary": many, "keywords": many[20:], "requests": many[40:]}
    [texts] = read(json.dumps({"send": entry})).values()
    assert len(texts) == 12
    assert all(len(text) <= MAX_TEXT and text.isprintable() for text in texts)


@given(st.integers(0, len(PLAIN)))
def test_a_cut_reply_gives_a_whole_entry_or_none(length):
    assert read(PLAIN[:length]) == ({"send": TEXTS} if length >= len(PLAIN) - 1 else {})
