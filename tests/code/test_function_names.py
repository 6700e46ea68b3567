import builtins
import keyword

import pytest
from hypothesis import given
from hypothesis import strategies as st

from langchain_toolsearch.code.function_names import function_name


@pytest.mark.parametrize(
    ("name", "function"),
    [("get_sum", "get_sum"), ("get-sum", "get_sum"), ("import", "import_"), ("list", "list_")],
)
def test_a_function_has_the_nearest_name_that_python_allows(name, function):
    assert function_name(name, {name}.__contains__) == function


@given(st.sets(st.from_regex(r"(a|if|list)([_-]a?){0,10}", fullmatch=True), max_size=30))
def test_no_two_tools_share_a_function_and_none_hides_a_word_of_python(names):
    functions = {function_name(name, names.__contains__) for name in names}
    assert len(functions) == len(names)
    assert all(each.isidentifier() for each in functions)
    assert functions.isdisjoint([*keyword.kwlist, *dir(builtins)])
