import pytest


@pytest.fixture(params=["memory", "path", "client"])
def place(request, tmp_path):
    """The options of a `ToolIndex` for each place where it can store vectors."""
    if request.param == "client":
        return {"client": request.getfixturevalue("chroma").client()}
    return {"path": tmp_path / "index"} if request.param == "path" else {}
