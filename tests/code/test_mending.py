import pytest

from langchain_toolsearch.code.mending import unfenced, without_tool_imports

from .test_sandbox import EchoRun


def mended(code):
    return without_tool_imports(unfenced(code))


@pytest.mark.parametrize(
    "code",
    [
        "```python\n    await echo(value=1)\n```",
        "from tools import echo\nawait echo(value=1)",
        "'é'; from tools import *; from tools import echo as say; await say(value=1)",
        "if True:\n    from tools import echo, search_tools\nawait echo(value=1)",
    ],
)
def test_a_habit_with_one_reading_does_no_harm(code):
    assert EchoRun(mended(code)).batches == [[1]]


def test_each_line_keeps_its_number():
    assert EchoRun(mended("from tools import (\n    echo,\n)\n[][0]")).ending.line == 4


def test_the_text_in_a_string_is_left_alone():
    code = 'await echo(value="""\nfrom tools import a\n  \n""")'
    assert mended(code) == code
