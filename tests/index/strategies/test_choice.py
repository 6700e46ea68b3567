import subprocess
import sys

import pytest

from ...samples import ROOT


@pytest.mark.parametrize(("strategy", "is_imported"), [("keyword", False), ("vector", True)])
def test_only_a_strategy_with_vectors_imports_chroma(strategy, is_imported):
    code = f"""if True:
        import sys
        from langchain_toolsearch import ToolIndex
        ToolIndex(strategy={strategy!r})
        print("chromadb" in sys.modules)
    """
    printed = subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, text=True)
    assert printed.strip() == str(is_imported)
