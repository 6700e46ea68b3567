"""MCP's own conformance suite: every client scenario that a protocol revision requires."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from ..servers import IS_SDK_2

INSTALLED = Path(os.environ.get("TOOLSEARCH_CONFORMANCE", "nowhere"), "node_modules").absolute()
SUITE = INSTALLED / "@modelcontextprotocol/conformance"
REVISIONS = ["2025-11-25", "2026-07-28"] if IS_SDK_2 else ["2025-11-25"]
# The suite's servers listen on every address, so they get a network of their own.
IN_OWN_NETWORK = [
    "unshare",
    "--net",
    "--map-root-user",
    "sh",
    "-c",
    'ip link set lo up && "$@"',
    "-",
]

if "TOOLSEARCH_CONFORMANCE" not in os.environ:
    pytest.skip("needs MCP's conformance suite; see CONTRIBUTING.md", allow_module_level=True)


def required(revision):
    return yaml.safe_load((SUITE / f"requirements/{revision}.yaml").read_text())["client"]


@pytest.mark.parametrize(
    ("revision", "scenario"), [(revision, s) for revision in REVISIONS for s in required(revision)]
)
def test_the_scenario_passes(revision, scenario, tmp_path):
    node = shutil.which("node", path=INSTALLED / ".bin")
    client = f"{sys.executable} {Path(__file__).with_name('client.py')}"
    options = ["--scenario", scenario, "--spec-version", revision, "--timeout", "120000"]
    done = subprocess.run(
        [*IN_OWN_NETWORK, node, SUITE / "dist/index.js", "client", "--command", client, *options],
        cwd=tmp_path,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    assert done.returncode == 0, done.stdout
    assert "OVERALL: PASSED" in done.stdout, done.stdout
