import pytest

from .test_sandbox import EchoRun


@pytest.mark.parametrize(
    "code",
    [
        "import re\nre.search('a', 'a').group(0)",
        "rows = [{'name': 'a', 'size': 1}]\nsum(row['size'] for row in rows)",
        "rows = [{'name': 'a', 'size': 1}]\nsorted(rows, key=lambda row: -row['size'])",
        "rows = [{'name': 'a', 'size': 1}]\nawait echo(size=rows[0]['size'])",
        "counts = {'a': 1}\ncounts.get('a') + 1",
        "counts = {'a': 0}\ncounts['a'] += float('1.5')",
        "import collections as c\nc.defaultdict(lambda: {'n': 0, 'ids': []})['a']['n'] += 1",
        "total: int = 0\ntotal += 1.5",
        "', '.join(map(str, [1, 2]))",
        "next((n for n in [1, 2] if n > 1), None)",
        "import asyncio\nawait asyncio.create_task(echo())",
        "import asyncio\nc = [asyncio.sleep(0)]\nc.append(echo())\nawait asyncio.gather(*c)",
        "from __future__ import annotations",
        "try:\n    import yaml\nexcept ImportError:\n    pass",
        "import time\ndef hour(time):\n    return time.split(':')[0]\nhour('1:2')",
        "import os.path, datetime as d\nd.date(2020, 1, 1)",
        "class Row:\n    def index(self):\n        return 1\nsorted([Row()], key=Row.index)",
        "return 1",
    ],
)
def test_a_program_that_works_is_not_refused(code):
    ending = EchoRun(code).ending
    assert (list(ending.mistakes), ending.error) == ([], "")


@pytest.mark.parametrize(
    ("mistake", "advice"),
    [
        ("await echo(size='a')", "Expected `int | None`"),
        ("await echo(1)", "by keyword"),
        ("echo()", "needs `await`"),
        ("echo()['a']", "needs `await`"),
        ("ecko()", "Its tools are: echo."),
        ("def f(:", "Expected"),
        ("'a'.uper()", "`uper`"),
        ("'a' + 1", "`+`"),
        ("json.dumps(1)", "Add `import json`."),
        ("await search_tools(query='a')", "outside the program"),
        ("import uuid", "no module `uuid`"),
        ("import io", "no module `io`"),
        ("from datetime import UTC", "no `datetime.UTC`"),
        ("import re; re.VERBOSE", "no `re.VERBOSE`"),
        ("d = {'a': 1}; max(d, key=d.get)", "Use a lambda."),
        ("map(str.strip, [])", "Use a lambda."),
        ("class Failed(Exception): pass", "cannot subclass"),
        ("import asyncio; await asyncio.gather(echo(), return_exceptions=True)", "catches"),
    ],
)
def test_a_certain_mistake_is_refused_before_any_call_with_its_line_and_its_mend(mistake, advice):
    run = EchoRun(f"await echo()\n{mistake}")
    assert run.batches == []
    assert advice in " ".join(message for line, message in run.ending.mistakes if line == 2)
