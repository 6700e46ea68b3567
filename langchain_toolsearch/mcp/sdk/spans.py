"""Turns off the spans that `mcp` 2 makes for requests, in our sessions alone.

They would double ours, and they hold a server's error message, which may quote the arguments.
The SDK has no option for this, so we wrap its private tracer.
"""

import sys
import threading
from contextlib import nullcontext
from typing import Any

from opentelemetry.trace import INVALID_SPAN

from ..loop import THREAD_NAME


class _QuietInOurSessions:
    def __init__(self, tracer: Any) -> None:
        self._tracer = tracer

    def start_as_current_span(self, *arguments: Any, **options: Any) -> Any:
        if threading.current_thread().name == THREAD_NAME:
            return nullcontext(INVALID_SPAN)
        return self._tracer.start_as_current_span(*arguments, **options)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._tracer, name)


def silence_sdk_spans() -> None:
    """Wrap the SDK's tracer, once. `mcp` 1 has none."""
    module: Any = sys.modules.get("mcp.shared._otel")
    tracer = getattr(module, "_tracer", None)
    if tracer and not isinstance(tracer, _QuietInOurSessions):
        module._tracer = _QuietInOurSessions(tracer)
