import json
import sys

import pytest

from langchain_toolsearch.cli import _run

from ..samples import EVERYDAY
from ..servers import listed


@pytest.fixture
def catalog(tmp_path):
    lines = [json.dumps(listed(name, description)) for name, description in EVERYDAY.items()]
    (tmp_path / "catalog.jsonl").write_text("\n".join(lines))
    return tmp_path / "catalog.jsonl"


@pytest.fixture
def run(capsys):
    """Run a command in this process, and return its exit code, its output and its errors."""
    return lambda *arguments: (_run([*map(str, arguments)]), *capsys.readouterr())


@pytest.fixture
def project(tmp_path, monkeypatch):
    """Write files into the current folder. The modules among them are forgotten afterwards."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [each for each in sys.path if each not in ("", ".")])

    def write(name, text):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)

    yield write
    for name, module in sys.modules.copy().items():
        if str(vars(module).get("__file__")).startswith(str(tmp_path)):
            del sys.modules[name]
