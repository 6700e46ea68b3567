import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from langchain_toolsearch.tools.images import image_facts
from langchain_toolsearch.tools.results import audience_of, readable

from ..media import image_block, text


def read(texts, data):
    content, _ = readable([text(each) for each in texts], {"structured_content": data})
    return [block["text"] for block in content]


@pytest.mark.parametrize(
    ("texts", "data"),
    [
        (['{\n  "city": "\\u5317\\u4eac"\n}'], {"city": "北京"}),
        (["3"], {"result": 3.0}),
        (["It is\nsunny."], {"result": "It is\nsunny."}),
        (['{"id": 1}', '{"id": 2}'], {"result": [{"id": 1}, {"id": 2}]}),
        (["Temperature: 21\nSky: clear"], {"temperature": 21, "sky": "clear", "wind": None}),
    ],
)
def test_data_that_the_text_already_gives_is_not_repeated(texts, data):
    assert read(texts, data) == texts


@pytest.mark.parametrize(
    ("texts", "data"),
    [
        (["Found 2 boards."], {"boards": ["b-1", "b-2"]}),
        (["Done."], {"ok": False}),
        (['{"id": 1}'], {"id": 1, "owner": "Ann"}),
        ([" "], {}),
    ],
)
def test_data_that_the_text_lacks_is_added(texts, data):
    assert json.loads(read(texts, data)[-1]) == data


def test_an_image_that_the_data_repeats_is_not_sent_as_text():
    block = image_block()
    content, _ = readable([block], {"structured_content": {"png": block["base64"], "n": 1}})
    assert content == [block, text('{"png": "[base64 data]", "n": 1}')]


@pytest.mark.parametrize(
    ("audience", "is_read"),
    [(["user"], False), (["assistant"], True), (["user", "assistant"], True), ([], True)],
)
def test_the_model_reads_all_content_but_that_which_is_only_for_the_user(audience, is_read):
    block = text("A note.") | audience_of({"annotations": {"audience": audience}})
    content, _ = readable([block], None)
    left_out = text("[The tool returned content that is only for the user.]")
    assert content == [text("A note.") if is_read else left_out]


def test_a_large_image_is_scaled_and_the_model_is_told_both_sizes():
    [scaled, note], artifact = readable([large := image_block((4_000, 10))], None)
    assert image_facts(scaled["base64"]).size == (2_000, 5)
    assert "from 4000x10 to 2000x5" in note["text"]
    assert artifact["content"] == [large]


BLOCKS = st.sampled_from(
    [
        text("a 1"),
        text(""),
        text("b", audience=["user"]),
        image_block((2_001, 1)),
        image_block(cut=9),
    ]
)
DATA = st.none() | st.dictionaries(st.sampled_from("ab"), st.integers(0, 2))


@settings(max_examples=100)
@given(st.lists(BLOCKS, max_size=3), DATA)
def test_a_second_pass_changes_nothing(blocks, data):
    once = readable(blocks, {"structured_content": data})
    assert readable(*once) == once
