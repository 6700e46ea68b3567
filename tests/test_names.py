"""A name in the package has one meaning, so that a search for it finds one thing."""

import ast
from collections import defaultdict

from .samples import ROOT


def test_no_two_classes_share_a_name():
    places = defaultdict(list)
    for file in (ROOT / "langchain_toolsearch").rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ClassDef):
                places[node.name.lstrip("_")].append(file.relative_to(ROOT).as_posix())
    assert "ToolIndex" in places
    assert {name: files for name, files in places.items() if len(files) > 1} == {}
