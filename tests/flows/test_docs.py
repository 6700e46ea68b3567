"""The Python examples of each page run in order, against a model with scripted replies."""

import itertools
import os
import re
import shlex
import shutil
import subprocess
import sys

import pytest

import langchain_toolsearch

from ..providers.loopback import Loopback
from ..samples import ROOT
from ..servers import IS_SDK_2

PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").glob("*.md"))]
RUNNER = """
import ast, asyncio, sys
code = compile(sys.stdin.read(), "page", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
if pending := eval(code, {"__name__": "__main__"}):
    asyncio.run(pending)
"""


def examples(page):
    """Return the page's Python blocks as one program, without those for the other MCP SDK."""
    other = "from langchain_mcp_adapters" if IS_SDK_2 else "from langchain.mcp"
    blocks = re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL)
    return "\n".join(block for block in blocks if other not in block)


def config_file(page):
    """Return the `mcp.json` that the page shows, or None."""
    shown = re.search(r"`mcp\.json`:\n\n```jsonc?\n(.*?)```", page.read_text("utf-8"), re.DOTALL)
    return shown and shown[1]


def anchor_of(heading):
    """Return a heading's anchor as GitHub makes it: lower case, with no punctuation."""
    return re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")


def uvx_with_our_settings(folder):
    """Write a `uvx` that sets the variables for uv's package index, which servers do not get."""
    needed = [f"{k}={v}" for k, v in os.environ.items() if re.match(r"UV_|SSL_CERT|\w+_PROXY", k)]
    script = folder / "uvx"
    script.write_text(f'#!/bin/sh\nexec env {shlex.join([*needed, shutil.which("uvx")])} "$@"\n')
    script.chmod(0o700)


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda p: p.name)
def test_the_examples_run(page, tmp_path):
    uvx_with_our_settings(tmp_path)
    if config := config_file(page):
        (tmp_path / "mcp.json").write_text(config, "utf-8")
    with Loopback("openai", itertools.repeat("A scripted reply.")) as api:
        settings = {"OPENAI_BASE_URL": api.url, "OPENAI_API_KEY": "none"}
        done = subprocess.run(
            [sys.executable, "-X", "utf8", "-c", RUNNER],
            input=examples(page),
            env=os.environ | settings | {"PATH": f"{tmp_path}{os.pathsep}{os.environ['PATH']}"},
            cwd=tmp_path,
            capture_output=True,
            encoding="utf-8",
        )
    assert done.returncode == 0, done.stderr
    assert not re.search("MCP server .* (failed|is not started)", done.stderr), done.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        file = page.parent / target if target else page
        assert file.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", file.read_text("utf-8"), re.MULTILINE)
            assert anchor in [anchor_of(heading) for heading in headings]


def test_the_reference_has_every_public_name():
    reference = (ROOT / "docs/reference.md").read_text("utf-8")
    for name in dir(langchain_toolsearch):
        assert getattr(langchain_toolsearch, name)
        assert f"`{name}" in reference
