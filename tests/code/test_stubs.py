"""The stubs, as judged by the sandbox's own type checker."""

import os
import subprocess
import sys
from pathlib import Path
from typing import Annotated

import pytest
from hypothesis import given
from hypothesis import strategies as st
from langchain_core.tools import StructuredTool, Tool, tool
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from langchain_toolsearch.code.checker import TypeChecker
from langchain_toolsearch.code.stubs import stubs_for
from langchain_toolsearch.files.definitions import read_definitions
from langchain_toolsearch.tools.binding import Binding
from langchain_toolsearch.tools.origins import origin_metadata

from ..schema_samples import AWKWARD, SCHEMAS, TEXT, with_property

monty = pytest.importorskip("pydantic_monty")

WHOLE = {"type": "integer"}


def record(*required, **properties):
    return {"type": "object", "properties": properties, "required": list(required)}


def array(items):
    return {"type": "array", "items": items}


def served(schema, output=None):
    metadata = origin_metadata("s", "t", output_schema=output)
    made = StructuredTool(name="t", description="A tool.", args_schema=schema, metadata=metadata)
    return Binding("t", made)


@tool
def local(
    count: int, loud: bool = False, tags: Annotated[list[str], BeforeValidator(str.split)] = ()
) -> str:
    """A local tool."""


class Aliased(BaseModel):
    model_config = ConfigDict(populate_by_name=True)
    user_id: int = Field(alias="userId")


ROW = record("id", "name", id=WHOLE, name=TEXT, note={"type": ["string", "null"]}, tags=array(TEXT))
TREE = record(name=TEXT, children=array({"$ref": "#"}))
STATE = {"type": "string", "enum": ["open", "closed"]}
FUNCTIONS = {
    "rows": served(record(limit=WHOLE, state=STATE), record("result", result=array(ROW))),
    "owner": served(record("id", id=WHOLE), record("email", email=TEXT)),
    "save": served(record("id", id=WHOLE, text=TEXT, ids=array(WHOLE), where=record(a=TEXT))),
    "mail": served(record("from", "to", **{"from": TEXT, "to": TEXT, "reply-to": TEXT})),
    "odd": served(record("城市", **{"城市": TEXT, "$top": WHOLE})),
    "free": served(
        record(a=TEXT) | {"additionalProperties": True}, ROW | {"additionalProperties": {}}
    ),
    "matching": served(record(a=TEXT) | {"patternProperties": {"^x": TEXT}}),
    "unlisted": served({"type": "object"}),
    "tree": served(record(), TREE),
    "local": Binding("local", local),
    "aliased": Binding("a", StructuredTool(name="a", description="A.", args_schema=Aliased)),
    "single": Binding("single", Tool("single", str, "Takes one string.")),
}
EACH_ROW = "found = (await rows())['result']\nfor row in found:\n    "


@pytest.fixture(scope="module")
def refusal():
    """A function that returns the checker's objections to a program, or an empty string."""
    checker = TypeChecker()

    def check(code, functions=FUNCTIONS):
        return "\n".join(
            f"[{rule}] {text}"
            for _, rule, text in (checker.findings(code, stubs_for(functions, code)))
        )

    yield check
    checker.close()


@pytest.mark.parametrize(
    ("code", "named"),
    [
        ("await rowz()", "rowz"),
        ("await rows(limt=3)", "limt"),
        ("await local(count=1, lod=True)", "lod"),
        ("await tree(depth=1)", "depth"),
        ("await mail(to='a', from_='b')", "from_"),
        ("await save(**{'id': 1, 'txt': 'a'})", "txt"),
        ("await save(text='a')", "`id`"),
        ("await local()", "`count`"),
        ("await save(1)", "positional"),
        ("await rows(limit='ten')", "Expected `int`"),
        ("await local(count='ten')", "Expected `int`"),
        ("limit = 'ten'\nawait rows(limit=limit)", "Expected `int`"),
        ("await rows(state='opne')", '"open", "closed"'),
        ("await save(id=None)", "Expected `int`"),
        ("await save(id=1, ids=['a'])", "list[int]"),
        ("await save(id=1, text=[str(n) for n in range(3)])", "Expected `str`"),
        ("await save(id=1, text=local(count=1))", "Coroutine"),
        ("save(id=1)", "not awaited"),
        ("rows()['result']", "Coroutine"),
        ("(await rows())['results']", '"results"'),
        ("(await rows())[0]", "Literal[0]"),
        ("[row['id'] for row in await rows()]", '"id"'),
        ("(await rows())['result']['id']", '"id"'),
        (EACH_ROW + "print(row['nmae'])", '"nmae"'),
        (EACH_ROW + "print({'title': row['title']})", '"title"'),
        (EACH_ROW + "(await owner(id=row['id']))['mail']", '"mail"'),
        ("seen = {}\n" + EACH_ROW + "seen[row['id']] = row['nmae']", '"nmae"'),
        ("sorted((await rows())['result'][:3], key=lambda row: row['nmae'])", '"nmae"'),
        ("import asyncio\n(await asyncio.gather(*[owner(id=1)]))[0]['mail']", '"mail"'),
        ("(await tree())['children'][0]['nmae'] + (await tree())['kids']", '"kids"'),
    ],
)
def test_a_typo_is_refused_and_named(refusal, code, named):
    assert named in refusal(code)


@pytest.mark.parametrize(
    "code",
    [
        "for state in 'open closed'.split(): await rows(state=state)",
        "await rows(limit='250', state=None)",
        "await rows(limit=4 / 2)",
        "await save(id=2.0, text=48213, ids='[1]', where='{}')",
        "await save(id=1, ids=(1, 2))",
        "await save(id=1, ids=['1', 2])",
        "ids = ['a']\nids[0] = '1'\nawait save(id=1, ids=ids)",
        "id = None\nid = 3\nawait save(id=id)",
        "id = 'a'\nasync def go(id): await save(id=id)\nawait go(1)",
        "where = {'a': 'b'}\nawait save(id=1, where=where)",
        "given = {'id': 1, 'ids': [1]}\nawait save(**given)",
        "given = {'text': 'a'}\nawait save(id=1, **given)",
        "for each in [{'id': 1, 'ids': [2]}]: await save(id=each['id'], ids=each['ids'])",
        "await save(id={'a': 1}.get('a'))",
        "other = save\nawait other(id=1, text='a')",
        "await mail(to='a', **{'from': 'b', 'reply-to': 'c'})",
        "await odd(城市='a', **{'$top': 1})",
        "await free(b=1, _=2)",
        "await matching(x1='a')",
        "await unlisted(b=1)",
        "await local(count='007', loud='yes', tags='a b')",
        "await aliased(user_id=1)\nawait aliased(userId=1)",
        "await single(tool_input='a')",
        "(await local(count=1))['parsed'][0]",
        "(await free())['unlisted']",
        "(await tree())['children'][0]['children'][0]['name']",
        "rows = await rows()\nrows['result']",
        EACH_ROW + "row['note'].upper(), row.get('note').upper(), row['tags'][-1]",
        EACH_ROW + "row['score'] = 1\nsorted(found, key=lambda row: row['score'])",
        EACH_ROW + "row['name'] = {'first': 'a'}\n    row['name']['first']",
        EACH_ROW + "row.update(await local(count=1))\n    row['added']",
        EACH_ROW + "row |= await local(count=1)\n    row['added']",
        EACH_ROW + "row.setdefault('seen', [])\n    row['seen'].append(1)",
        EACH_ROW + "({**row, 'n': 1})['n'], (row | await owner(id=1))['email']",
        EACH_ROW + "[row[key] for key in row], row.pop('id'), [v + 1 for v in row.values()]",
        EACH_ROW + "print(row['error'] if 'error' in row else 0)",
        EACH_ROW + "try: row['error']\n    except KeyError: pass",
        EACH_ROW + "kept = {'id': row['id'], 'name': row['name'], 'row': row}\n    kept['id'] + 1",
        EACH_ROW + "await save(**row)",
        "def first(given: list[dict]) -> dict: return given[0]\nfirst((await rows())['result'])",
        "found = (await rows())['result']\n[found[i]['id'] for i in range(len(found))]",
        "first: list[dict] = (await rows())['result'][:2]\nfirst + [{'id': 1}]",
        "top = (await rows())['result'][:2]\ntop.append({'a': 1})",
        "def count(given: list[dict]): return len(given)\n"
        "kept = [row for row in (await rows())['result']]\ncount(kept), kept.append({'id': 1})",
        "got = await rows()\nif isinstance(got, dict): got = got['result']\ngot[0]['id']",
        "got = await rows()\nif 'result' in got: got = got['result']\ngot[0]['id']",
        "got = await rows()\n[row['id'] for row in got.get('result') or got]",
        "got = await rows()\n(got['result'] if got.get('result') else got)[0]",
        "every = []\nevery += (await rows())['result']\nevery[-1]['id']",
        "both = {'a': (await rows())['result'], 'b': await owner(id=1)}\n"
        "both['b']['email'], both['a'][0]['id'], [row['id'] for row in both['a']]",
        "import asyncio\nboth = await asyncio.gather(*[rows(), owner(id=1)])\n"
        "both[0]['result'][0]['id'], both[1]['email']",
        'f"{(await owner(id=1))["email"]}"',
    ],
)
def test_a_program_that_would_work_is_accepted(refusal, code):
    assert refusal(code) == ""


@pytest.mark.parametrize("name", ["list", "str", "int", "Any", "typing", "_typing", "_Dict1", "_"])
def test_a_functions_name_hides_nothing_that_the_stubs_use(refusal, name):
    functions = FUNCTIONS | {name: FUNCTIONS["owner"]}
    start = f"await rows()\nawait {name}(id=1)\n"
    assert refusal(start + "(await rows())['result'][0]['id']", functions) == ""
    assert "list[int]" in refusal(start + "await save(id=1, ids=['a'])", functions)
    assert '"nmae"' in refusal(start + EACH_ROW + "row['nmae']", functions)


@pytest.mark.parametrize(
    "text", ["'\"]): ...\nasync def evil(): ...\n#", "\\", "\0\ud800\u2028", ""]
)
def test_a_servers_text_stays_text(refusal, text):
    schema = record(text, **{text: TEXT, "x": {"enum": [text, "a"], "description": text}})
    functions = {"t": served(schema, schema), "evil_twin": FUNCTIONS["owner"]}
    assert refusal(f"(await t(**{{{text!a}: 'a'}}))[{text!a}]", functions) == ""
    said = refusal("(await t(x=[]))['y']\nawait evil()", functions)
    assert said.count("[invalid-argument-type]") == 2
    assert "Name `evil` used when not defined" in said


def nested(depth):
    return with_property(nested(depth - 1)) if depth else TEXT


@pytest.mark.parametrize("output", [*AWKWARD.values(), nested(30), nested(200), {"enum": [{1}]}])
def test_an_awkward_output_schema_stops_no_call_and_hides_no_typo(refusal, output):
    functions = FUNCTIONS | {"t": served({}, output)}
    assert refusal("await t()", functions) == ""
    assert "limt" in refusal("(await t())['x']['x']\nawait rows(limt=1)", functions)


def test_the_stubs_do_not_grow_with_tools_or_keys_that_the_program_leaves_alone():
    wide = record(**{f"key{n}": ROW for n in range(1_000)})
    functions = {f"t{n}": served(wide, wide) for n in range(128)}
    assert len(stubs_for(functions, "(await t1(key999={}))['key999']['id']")) < 1_500


def test_an_odd_escape_in_a_program_prints_no_warning():
    program = "from langchain_toolsearch.code.stubs import *; stubs_for({}, r'\"\\d\"')"
    done = subprocess.run([sys.executable, "-Wd", "-c", program], capture_output=True, check=True)
    assert b"escape" not in done.stderr


KEYS = st.sampled_from(["a", "b", "title"])
VALUES = st.recursive(
    st.sampled_from(["x", "y", "", "1", "[]", 0, 1, 1.0, True, None]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=2),
    max_leaves=4,
)


@given(SCHEMAS, st.lists(VALUES, min_size=10, max_size=10))
def test_every_value_that_passes_the_argument_check_passes_the_type_check(refusal, schema, values):
    binding = served(with_property(schema), with_property(schema))
    for value in values:
        if binding.problem(binding.as_meant({"x": value}), dispatched=True) is None:
            assert refusal(f"(await t(x={value!r}))['x']", {"t": binding}) == ""


def example(schema):
    form = schema.get("anyOf", [schema])[0]
    plain = {"string": "a", "boolean": True, "null": None, "object": {}}
    if form.get("type") == "array":
        return [example(form["items"])]
    return form["enum"][0] if "enum" in form else plain.get(form.get("type"), 1)


@pytest.mark.skipif("TOOLSEARCH_DATA" not in os.environ, reason="needs the public sets")
@pytest.mark.parametrize("name", ["livemcp", "bfcl", "azure", "tmdb", "github", "seal", "metatool"])
def test_every_tool_of_a_real_catalog_can_be_called(refusal, name):
    tools = read_definitions(Path(os.environ["TOOLSEARCH_DATA"], name, "tools.jsonl"))
    for start in range(0, len(tools), 128):
        functions = {f"t{n}": Binding("t", t) for n, t in enumerate(tools[start : start + 128])}
        calls = [
            f"await {name}(**{ {k: example(v) for k, v in each.schema['properties'].items()}!r})"
            for name, each in functions.items()
        ]
        assert refusal("\n".join(calls), functions) == ""
