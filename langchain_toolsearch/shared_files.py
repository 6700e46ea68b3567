"""Helpers for files that several processes read and replace."""

import os
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

_T = TypeVar("_T")
_RETRIES = 100 if sys.platform == "win32" else 0


def when_free(action: Callable[[], _T]) -> _T:
    """Run a file operation, and retry it while Windows refuses because the file is in use."""
    for _ in range(_RETRIES):
        try:
            return action()
        except PermissionError:
            time.sleep(0.02)
    return action()


def write_atomically(path: Path, text: str, mode: int = 0o666) -> None:
    """Replace a file, so that a reader or a crash leaves either the old text or the new.

    The caller must hold a lock that keeps other writers out. The umask applies to `mode`.
    """
    draft = path.with_name(f"{path.name}.new")
    # A draft that a crash left behind would keep its own permissions.
    draft.unlink(missing_ok=True)
    try:
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            file.write(text.encode())
            file.flush()
            os.fsync(file.fileno())
        when_free(lambda: draft.replace(path))
    finally:
        draft.unlink(missing_ok=True)
