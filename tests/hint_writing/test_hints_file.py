import json
import shutil
import sys

import pytest

from langchain_toolsearch import ConfigError, StoredDataError, ToolIndex, write_hints

from ..samples import ROOT, everyday, found, make
from . import asked, scripted, writes


@pytest.fixture
def path(tmp_path):
    return tmp_path / "hints.json"


def run(path, *tools):
    """Return the names that the model was asked about."""
    model = scripted()
    assert write_hints(tools, model, path=path) == stored(path)
    return [name for batch in asked(model) for name in batch]


def stored(path):
    return json.loads(path.read_bytes())


def edit(path, **entries):
    path.write_text(
        json.dumps({k: v for k, v in (stored(path) | entries).items() if v is not None})
    )


def test_only_new_and_changed_tools_are_asked_about(path, caplog):
    typed = {"type": "object", "properties": {"to": {"type": "string"}}}
    assert run(path, make("a"), make("b"), make("c")) == ["a", "b", "c"]
    assert run(path, make("a"), make("b"), make("c")) == []
    tools = [make("a"), make("b", "Zorblax."), make("c", schema=typed), make("d")]
    assert run(path, *tools) == ["b", "c", "d"]
    assert "The tool b" not in path.read_text()
    assert found(ToolIndex(tools, strategy="keyword", hints=stored(path)), "zorblax now")[0] == "b"
    assert caplog.messages == []


def test_a_new_clash_of_names_changes_no_tool(path):
    first, second = ToolIndex(strategy="regex"), ToolIndex(strategy="regex")
    first.set_server("a", [make("find")])
    second.set_server("b", [make("find")])
    second.set_server("a", [make("find")])
    write_hints(first, scripted(), path=path)
    write_hints(second, model := scripted(), path=path)
    assert len(model.requests) == 1
    assert list(stored(path)) == ["a/find", "b/find"]


def test_edits_outlive_changes_of_the_tool(path):
    run(path, make("a", "One."))
    summary, keyword, *requests = stored(path)["a"]
    assert (summary, keyword) == ("Does: One", "a word")
    edit(path, a=["Reworded", *requests, "added"])
    assert run(path, make("a", "One.")) == []
    for text in ("Two", "Three"):
        assert run(path, make("a", text)) == ["a"]
        assert stored(path)["a"] == [
            f"Does: {text}",
            *(each.replace("One", text) for each in requests),
            "Reworded",
            "added",
        ]


def test_a_persons_entries_and_those_of_absent_tools_stay(path):
    path.write_text(json.dumps({"a": ["mine"], "find": "also mine", "gone": ["old"]}))
    assert run(path, make("a"), make("find", server="s"), make("b"), make("c")) == ["b", "c"]
    edit(path, c=[])
    before = stored(path)
    assert run(path, make("a", "New."), make("c", "New."), make("d")) == ["d"]
    assert stored(path) == before | {"d": stored(path)["d"]}
    assert run(path, make("b")) == []


def test_a_local_tools_entry_is_not_taken_for_that_of_a_servers_namesake(path):
    run(path, make("find"))
    assert run(path, make("find"), make("alt_1_find", server="s", original="find")) == ["find"]


def test_a_removed_entry_or_file_is_written_anew(path):
    run(path, make("a"), make("b"))
    whole = stored(path)
    edit(path, a=None)
    assert run(path, make("a"), make("b")) == ["a"]
    path.unlink()
    assert run(path, make("a"), make("b")) == ["a", "b"]
    assert stored(path) == whole


def test_an_edit_while_the_model_writes_is_kept(path):
    def meanwhile(request):
        edit(path, a=["edited"], b=["by hand"])
        return writes(request)

    hints = write_hints(map(make, "abc"), scripted(writes, meanwhile), path=path, batch_size=1)
    assert (hints["a"], hints["b"], len(hints["c"])) == (["edited"], ["by hand"], 5)


def test_ctrl_c_loses_no_finished_batch(path):
    def interrupt(request):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        write_hints(everyday(), scripted(writes, interrupt), path=path)
    assert len(run(path, *everyday())) == 15


def test_a_changed_tool_keeps_its_hints_until_it_gets_new_ones(path):
    run(path, make("a"))
    before = stored(path)
    assert write_hints([make("a", "New.")], scripted("No."), path=path) == before
    assert run(path, make("a", "New.")) == ["a"]


@pytest.mark.parametrize(
    "text", ['{"a": ["x"', '["a"]', '{"mcpServers": {"a": {}}}', '{"b": ["x"] // why\n}']
)
def test_a_file_that_would_lose_something_is_refused_before_any_request(path, text):
    path.write_text(text)
    with pytest.raises(ConfigError, match=r"hints\.json"):
        write_hints([make("a")], model := scripted(), path=path)
    assert (path.read_text(), model.requests) == (text, [])


def test_a_place_that_cannot_be_written_is_refused_before_any_request(path):
    path.write_text("")
    with pytest.raises(ConfigError, match="Cannot use"):
        write_hints([make("a")], model := scripted(), path=path / "below.json")
    assert model.requests == []


@pytest.mark.parametrize(
    ("text", "fix"), [("<<<<<<< HEAD", "damaged"), ("[]", "damaged"), ('{"format": 2}', "Upgrade")]
)
def test_a_ledger_that_cannot_be_read_is_an_error(path, text, fix):
    run(path, make("a"))
    path.with_name("hints.json.ledger").write_text(text)
    with pytest.raises(StoredDataError, match=fix):
        run(path, make("a"))


@pytest.mark.skipif(sys.platform == "win32", reason="needs links and file modes")
def test_a_linked_private_file_stays_so(path, tmp_path):
    (target := tmp_path / "real.json").write_text('{"é": ["http://x \\ud800"]}', "utf-16")
    target.chmod(0o600)
    path.symlink_to(target)
    run(path, make("a"))
    assert path.is_symlink()
    assert target.stat().st_mode & 0o777 == 0o600
    assert stored(target)["é"] == ["http://x \ud800"]


def test_a_stored_ledger_goes_on_working(path):
    """The sample was written for these two tools. Then `find word` was replaced with `mine`."""
    shutil.copy(ROOT / "tests/stored/written-hints-1.json", path)
    shutil.copy(ROOT / "tests/stored/written-hints-1.json.ledger", f"{path}.ledger")
    unit = {"type": "string", "enum": ["C", "F"], "description": "The scale."}
    weather = make("weather", "Forecast.", schema={"type": "object", "properties": {"unit": unit}})
    assert run(path, weather, make("find", "Old.", server="wiki")) == []
    assert run(path, weather, make("find", "New.", server="wiki")) == ["find"]
    assert [hint for hint in stored(path)["wiki/find"] if "New" not in hint] == ["mine"]
