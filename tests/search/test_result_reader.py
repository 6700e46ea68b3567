import json
import re
from functools import partial

import pytest
from hypothesis import given
from hypothesis import strategies as st
from langchain_core.messages import ToolMessage

from langchain_toolsearch.search import prompts
from langchain_toolsearch.search.cut_results import CUT, cut, texts_in, whole_of
from langchain_toolsearch.search.result_reader import reader_tool

from ..large_results import LINE
from ..media import image_block, text


def shortened(result, limit=200):
    last_line = partial(prompts.end_of_cut, limit, "read_result", "r1")
    return cut(result, limit, last_line, "r1", is_intact=True)


def stored(content, limit=200, artifact=None):
    return shortened(ToolMessage(content, tool_call_id="1", artifact=artifact), limit)


def reading(result, limit=2_000):
    reader = reader_tool("read_result", [result], limit, in_program=False)
    return lambda **arguments: reader.invoke({"id": "r1", **arguments})


def offset_in(page):
    found = re.search(r"offset=(\d+)", page.rpartition("\n[")[2])
    return found and int(found[1])


@given(st.lists(st.text("a北😀\n", min_size=1, max_size=150), max_size=8), st.integers(200, 260))
def test_the_start_and_the_pages_tile_the_whole_within_the_limit(texts, limit):
    texts = [*texts, "z" * 900]
    result = stored([image_block(), *map(text, texts)], limit)
    *start, page = texts_in(result.content)
    whole = "\n".join(start)
    assert len(whole + page) <= limit
    while offset := offset_in(page):
        page = reading(result, limit)(offset=offset)
        assert len(page) <= limit
        whole += page.rpartition("\n[")[0]
    assert whole == "\n".join(texts)
    assert result.content[0] == image_block()


@pytest.mark.parametrize("limit", [200, 100_000])
def test_following_the_offsets_gives_each_match_once(limit):
    read, found, offset = reading(stored(LINE), limit), [], 0
    while offset is not None:
        page = read(pattern=r'"id": \d+', offset=offset)
        assert len(page) <= min(limit, 20_000)
        found += map(int, re.findall(r"Match at (\d+)", page))
        offset = offset_in(page)
    assert found == [match.start() for match in re.finditer('"id"', LINE)]


@pytest.mark.parametrize(
    ("pattern", "wanted"),
    [
        ("NEEDLE", "needle"),
        ("école", "ÉCOLE"),
        ("price (USD)", "price (USD)"),
        ("f(x", "f(x"),
        ("C++", "C++"),
        ("$5", "$5"),
        (".*needle.*", "needle"),
        ("^second$", "second"),
        ("北京", json.dumps("北京")[1:-1]),
        (r"n[aeiou]+dle|nothing", "needle"),
        ("(x+x+)+y|needle", "needle"),
    ],
)
def test_a_pattern_is_read_as_the_model_meant_it(pattern, wanted):
    whole = f"{'😀x' * 900} {'x' * 900}\n{wanted}\n{'-' * 900}"
    page = reading(stored(whole))(pattern=pattern)
    assert page.startswith(f"[Match at {whole.index(wanted)},")
    assert wanted in page


@pytest.mark.parametrize("pattern", [None, "", " ", ".*", "*"])
def test_an_empty_pattern_gives_a_page(pattern):
    assert reading(stored(LINE))(pattern=pattern, offset=10).startswith(LINE[10:500])


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ({"id": "r2"}, "The latest ids are: r1."),
        ({"offset": 10**30}, f"has {len(LINE)} characters"),
        ({"offset": -(10**30)}, LINE[:50]),
        ({"pattern": "Paris"}, "Nothing matches."),
        ({"pattern": "北京", "offset": -9}, "Nothing matches from offset"),
        ({"pattern": "(?=Oslo)"}, "cannot be used as an RE2"),
        ({"pattern": "q*"}, "matches the empty text"),
        ({"pattern": "\ud800"}, "cannot be used as an RE2"),
        ({"pattern": "a" * 501}, "over 500 characters"),
    ],
)
def test_a_mistake_gets_a_clear_answer(arguments, said):
    answer = reading(stored(LINE), 200)(**arguments)
    assert said in answer
    assert len(answer) <= 200


@pytest.mark.parametrize("artifact", [None, {"calls": []}, ["no mapping"], {"content": "Other."}])
def test_the_whole_is_stored_once_whatever_the_artifact(artifact):
    result = stored(LINE, artifact=artifact)
    assert whole_of(result) == [LINE]
    assert str(result.model_dump()).count("北京") == 1


def test_a_result_that_is_cut_twice_keeps_its_whole():
    result = shortened(stored(LINE, 900))
    assert whole_of(result) == [LINE]
    assert result.text.count("[Cut") == 1
    assert "texts" not in result.response_metadata[CUT]


@pytest.mark.parametrize("artifact", [None, {"content": LINE + " More."}])
def test_a_result_whose_artifact_was_changed_is_not_read(artifact):
    assert "was edited" in reading(stored(LINE).model_copy(update={"artifact": artifact}))()
