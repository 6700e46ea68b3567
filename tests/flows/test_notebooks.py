import nbformat
import pytest
from nbclient import NotebookClient

from ..samples import ROOT
from ..servers import IS_SDK_2

FOLDER = ROOT / "notebooks"
EXPECTED = {
    "1_your_own_graph": "Amsterdam: sunny",
    "2_one_switch": "convert_currency was called",
    "3_mcp_servers": "The shop server ran monthly_report",
    "4_choosing_a_strategy": "translate_text was called",
    "5_many_users": "The intern has 4 days left.",
    "6_programs": "All calls: ['list_orders', 'refund_order 1730', 'refund_order 977']",
}


def printed(notebook):
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    return "".join(output.get("text", "") for output in outputs)


@pytest.mark.parametrize("file", sorted(FOLDER.glob("*.ipynb")), ids=lambda file: file.stem)
def test_a_notebook_is_committed_with_its_outputs_and_runs(file, monkeypatch):
    if IS_SDK_2 and file.stem == "3_mcp_servers":
        pytest.skip("needs mcp 1 and the adapters")
    # A kernel that sees this gives stderr no file descriptor, which the plain adapters need.
    monkeypatch.delenv("PYTEST_CURRENT_TEST")
    notebook = nbformat.read(file, as_version=4)
    committed = printed(notebook)
    NotebookClient(notebook, resources={"metadata": {"path": FOLDER}}).execute()
    for text in (committed, printed(notebook)):
        assert EXPECTED[file.stem] in text and "is loaded. Call" not in text
