"""The Python examples of each page run in order, against a model with scripted replies."""

import itertools
import re

import pytest

import langchain_toolsearch

from ..pages import blocks, is_for_this_sdk, run_blocks
from ..samples import ROOT

PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").glob("*.md"))]
# These pages need files, services or certain replies, so tests of their own run their code.
TESTED_ELSEWHERE = {"moving.md", "recipes.md"}
WITH_EXAMPLES = [page for page in PAGES if blocks(page) and page.name not in TESTED_ELSEWHERE]


def config_file(page):
    """Return the `mcp.json` that the page shows, or None."""
    shown = re.search(r"`mcp\.json`:\n\n```jsonc?\n(.*?)```", page.read_text("utf-8"), re.DOTALL)
    return shown and shown[1]


def anchor_of(heading):
    """Return a heading's anchor as GitHub makes it: lower case, with no punctuation."""
    return re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")


@pytest.mark.parametrize("page", WITH_EXAMPLES, ids=lambda page: page.name)
def test_the_examples_run(page, tmp_path):
    if config := config_file(page):
        (tmp_path / "mcp.json").write_text(config, "utf-8")
    program = filter(is_for_this_sdk, blocks(page))
    run_blocks(program, tmp_path, itertools.repeat("A scripted reply."))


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
