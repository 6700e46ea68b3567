"""Runs the Python blocks of a page of the docs, against a model with scripted replies."""

import os
import re
import shlex
import shutil
import subprocess
import sys

from .providers.loopback import Loopback
from .servers import IS_SDK_2

RUNNER = """
import ast, asyncio, sys
code = compile(sys.stdin.read(), "page", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
if pending := eval(code, {"__name__": "__main__"}):
    asyncio.run(pending)
"""


def blocks(page):
    return re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL)


def is_for_this_sdk(block):
    return ("from langchain_mcp_adapters" if IS_SDK_2 else "from langchain.mcp") not in block


def uvx_with_our_settings(folder):
    """Write a `uvx` that sets the variables for uv's package index, which servers do not get."""
    needed = [f"{k}={v}" for k, v in os.environ.items() if re.match(r"UV_|SSL_CERT|\w+_PROXY", k)]
    script = folder / "uvx"
    script.write_text(f'#!/bin/sh\nexec env {shlex.join([*needed, shutil.which("uvx")])} "$@"\n')
    script.chmod(0o700)


def run_blocks(program, folder, replies, **environment):
    """Run the blocks as one program in this folder. Returns the model's API, and the output."""
    uvx_with_our_settings(folder)
    with Loopback("openai", replies) as api:
        settings = {"OPENAI_BASE_URL": api.url, "OPENAI_API_KEY": "none", **environment}
        done = subprocess.run(
            [sys.executable, "-X", "utf8", "-c", RUNNER],
            input="\n".join(program),
            env=os.environ | settings | {"PATH": f"{folder}{os.pathsep}{os.environ['PATH']}"},
            cwd=folder,
            capture_output=True,
            encoding="utf-8",
        )
    assert done.returncode == 0, done.stderr
    assert not re.search("MCP server .* (failed|is not started)", done.stderr), done.stderr
    return api, done.stdout


def last_text(body):
    """The text of the last message in a request to the model."""
    content = body["messages"][-1]["content"]
    return content if isinstance(content, str) else "".join(part["text"] for part in content)
