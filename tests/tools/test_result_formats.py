from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from langchain_core.messages import HumanMessage, ToolMessage

from langchain_toolsearch.tools.result_formats import ResultFormat, fitted, fitted_after

from ..media import image_block, text

TEXT = ResultFormat()
CLAUDE = ResultFormat(frozenset({"image"}), takes_blocks=True, is_claude=True, max_media=6)


def result(*blocks, **fields):
    return ToolMessage(list(blocks), tool_call_id="1", **fields)


def images(messages):
    return [sum(block["type"] == "image" for block in each.content) for each in messages]


@pytest.mark.parametrize(
    ("blocks", "joined"),
    [
        ([], ""),
        ([text("a"), "b"], "a\nb"),
        ([text("a"), text("\n\nb")], "a\n\nb"),
        ([{"row": "北"}], '{"row": "北"}'),
    ],
)
def test_blocks_become_one_string_for_an_api_that_takes_no_list(blocks, joined):
    assert fitted([result(*blocks)], TEXT)[0].content == joined


def test_a_block_that_is_marked_for_caching_stays_a_block():
    block = text("a", cache_control={"type": "ephemeral"})
    assert fitted([result(block)], TEXT)[0].content == [block]


def test_a_users_images_count_towards_the_limit_and_are_never_left_out():
    messages = [HumanMessage([image_block()] * 5), result(*[image_block()] * 3)]
    assert images(fitted(messages, CLAUDE)) == [5, 1]


def test_old_images_are_left_out_in_batches_so_that_the_cache_mostly_holds():
    history = [result(image_block())] * 30
    requests = [fitted(history[:length], CLAUDE) for length in range(1, 31)]
    assert sum(later[:-1] != earlier for earlier, later in pairwise(requests)) == 6


def test_media_is_limited_by_its_size_too():
    accepted = CLAUDE._replace(max_bytes=len(image_block()["base64"]) * 2)
    assert images(fitted([result(image_block())] * 3, accepted)) == [0, 0, 1]


@settings(max_examples=100)
@given(st.lists(st.integers(0, 8), min_size=1, max_size=8))
def test_a_request_stays_within_the_limit_and_shows_the_newest_images(counts):
    sent = images(fitted([result(*[image_block()] * count) for count in counts], CLAUDE))
    assert sum(sent) <= 6
    assert sent[-1] == min(counts[-1], 6)


@pytest.mark.parametrize("artifact", [None, {"content": "as the server sent it"}, b"the tool's"])
def test_media_that_was_left_out_of_a_stored_result_comes_back(artifact):
    stored = fitted_after([], result(text("a"), image_block(), artifact=artifact), TEXT)
    assert isinstance(stored.content, str)
    assert fitted([stored], CLAUDE)[0].content == [text("a"), image_block()]


def test_it_does_not_come_back_once_the_result_has_been_edited():
    stored = fitted_after([], result(image_block()), TEXT)
    edited = stored.model_copy(update={"content": "[cleared]"})
    assert fitted([edited], CLAUDE)[0].content == "[cleared]"
