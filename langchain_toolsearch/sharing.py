"""Using a file that other processes read and replace."""

import sys
import time
from collections.abc import Callable
from typing import TypeVar

_T = TypeVar("_T")
_RETRIES = 100 if sys.platform == "win32" else 0


def when_free(action: Callable[[], _T]) -> _T:
    """Read, replace or delete a file. Windows refuses while another process has it, so wait."""
    for _ in range(_RETRIES):
        try:
            return action()
        except PermissionError:
            time.sleep(0.02)
    return action()
