import pytest

from langchain_toolsearch import ToolIndex

from ...samples import everyday, found, make


@pytest.mark.parametrize("size", [200, 470, 1_500, 4_500])
def test_a_lone_tool_is_found_beside_a_crowd_of_look_alikes(size):
    crowd = [make(f"tool_{n}", f"Handle record number {n} in the archive.") for n in range(size)]
    index, alone = (
        ToolIndex(everyday() + crowd, strategy="vector"),
        ToolIndex(everyday(), strategy="vector"),
    )
    for query in ("mail my boss", "hail a cab", "soup ideas", "make the picture smaller", "jazz"):
        assert found(index, query, k=1) == found(alone, query, k=1)
