import pytest

from langchain_toolsearch import Case, ConfigError
from langchain_toolsearch.files.cases import read_cases

EXPECTED = [Case("café, please", ["a"]), Case("two", ["b", "c"])]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "text",
    [
        '{"query": "café, please", "relevant": "a"}\n\n{"query": "two", "relevant": ["b", "c"]}',
        '[{"query": "café, please", "relevant": ["a"]},{"query": "two", "relevant": "b,c"},]',
        'query,relevant\r\n"café, please",a\r\ntwo,b;c\r\n',
        'sep=;\nMy cases;;\n;;\n Relevant ;note;QUERY\na;x;café, please\n;;\n"b, c";;two',
        "query\trelevant\t\rcafé, please\ta\t\rtwo\t['b', 'c']\t",
    ],
)
def test_files_as_people_save_them(tmp_path, text, encoding):
    (tmp_path / "cases").write_bytes(text.encode(encoding))
    assert read_cases(tmp_path / "cases") == EXPECTED


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"a,b\n1,2", "header row"),
        (b"query,relevant\nhello, world,a", "line 2: more cells"),
        (b"query,relevant\nhello", 'line 2: "relevant"'),
        (b"query,relevant\ncaf\xe9,a", "line 2: not UTF-8"),
        (b"query,relevant\n", "no cases"),
        (b'{"relevant": ["a"]}', 'case 1: "query"'),
        (b'{"query": "a", "relevant": "a"}\n{"query": ', "line 2: not valid JSON"),
        (b"query,relevant,forbiden\nhi,a,b", "rename 'forbiden'"),
        (b"query,relevant,forbidden,forbidden\nhi,a,b,c", "two forbidden columns"),
        (b'{"query": "a", "relevant": "a", "forbidden": true}', 'case 1: "forbidden"'),
        (b"[" * 100_000, "nested too deeply"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_bad_files_name_the_cause(tmp_path, content, message):
    (tmp_path / "cases").write_bytes(content)
    with pytest.raises(ConfigError, match=message):
        read_cases(tmp_path / "cases")


@pytest.mark.parametrize("text", ["query,relevant\nhi,", '{"query": "hi", "relevant": []}'])
def test_a_case_where_nothing_should_match(tmp_path, text):
    (tmp_path / "cases").write_text(text)
    assert read_cases(tmp_path / "cases") == [("hi", [])]


def test_nan_is_not_taken_for_a_repeated_key(tmp_path):
    (tmp_path / "cases").write_text('{"query": "hi", "relevant": "a", "score": NaN}')
    assert read_cases(tmp_path / "cases") == [("hi", ["a"])]


@pytest.mark.parametrize(
    "text",
    [
        '{"query": "one", "relevant": "a", "Forbidden": "b, c"}\n'
        '{"query": "two", "relevant": ["a"], "forbidden": null}\n'
        '{"query": "three", "forbidden": ["b"]}',
        'query,relevant,forbidden\r\none,a,"b,c"\r\ntwo,a\r\nthree,,b\r\n',
        " FORBIDDEN ;query;relevant\nb|c;one;a\n;two;a\nb;three",
    ],
)
def test_forbidden_tools_as_people_save_them(tmp_path, text):
    (tmp_path / "cases").write_text(text)
    expected = [Case("one", ["a"], ["b", "c"]), Case("two", ["a"]), Case("three", [], ["b"])]
    assert read_cases(tmp_path / "cases") == expected


def test_a_table_may_have_only_forbidden_tools(tmp_path):
    (tmp_path / "cases").write_text("query,forbidden\nhi,a")
    assert read_cases(tmp_path / "cases") == [Case("hi", [], ["a"])]
