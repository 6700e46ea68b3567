"""What all of our telemetry shares: a span with a duration, and the switch for content.

The message of an exception, an error result or a server is never recorded. It may quote the
user's words, a call's arguments or a token.
"""

import json
import os
import time
from collections.abc import Mapping
from contextvars import Token
from functools import lru_cache
from typing import Any, ClassVar, NamedTuple, Self

from opentelemetry import context, metrics, trace

_SCOPE = "langchain_toolsearch"
_CAPTURE = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"
_CURRENT = context.create_key("toolsearch.operation")

GEN_AI_BUCKETS = tuple(0.01 * 2**n for n in range(14))
SERVER = "toolsearch.server"

Attributes = Mapping[str, Any]


class Duration(NamedTuple):
    """The definition of a histogram of seconds."""

    name: str
    description: str
    buckets: tuple[float, ...] = GEN_AI_BUCKETS


class Operation:
    """Work that gets a span and a point in a histogram. A `with` block makes its span current."""

    duration: ClassVar[Duration]
    kind: ClassVar = trace.SpanKind.INTERNAL

    def __init__(self) -> None:
        self.span: trace.Span = trace.INVALID_SPAN
        self._labels: dict[str, Any] = {}
        self._started_at: float | None = None
        self._token: Token[context.Context] | None = None

    @classmethod
    def current(cls) -> Self | None:
        """Return the innermost running operation, if it is of this class."""
        operation = context.get_value(_CURRENT)
        return operation if isinstance(operation, cls) else None

    def start(self, name: str | None, labels: Attributes) -> None:
        """Start the clock, and a span of this name. With no name, there is only the metric."""
        self._labels, self._started_at = _given(labels), time.perf_counter()
        if name:
            tracer = _tracer(trace.get_tracer_provider())
            self.span = tracer.start_span(name, kind=self.kind, attributes=self._labels)

    def make_current(self) -> None:
        """Make the span the parent of all that starts before the `with` block ends."""
        with_span = trace.set_span_in_context(self.span)
        self._token = context.attach(context.set_value(_CURRENT, self, with_span))

    def label(self, labels: Attributes) -> None:
        """Add attributes to the span and the metric. Each must have few possible values."""
        self._labels |= _given(labels)
        self.describe(labels)

    def describe(self, attributes: Attributes) -> None:
        """Add attributes to the span alone."""
        if self.span.is_recording():
            self.span.set_attributes(_given(attributes))

    def reveal(self, attributes: Attributes) -> None:
        """Add what a user or the model wrote to the span, if the standard switch asks for that."""
        if self.span.is_recording() and _captures_content():
            self.describe(attributes)

    def fail(self, error_type: str) -> None:
        self.label({"error.type": error_type})
        if self.span.is_recording():
            self.span.set_status(trace.StatusCode.ERROR)

    def stopped_by(self, what: str) -> None:
        """Record that the work neither finished nor failed."""
        self.label({"toolsearch.stopped_by": what})

    def error_type(self, kind: type[BaseException]) -> str:
        """Return the `error.type` for an exception that ends the `with` block."""
        return kind.__qualname__

    def end(self) -> None:
        if self._started_at is not None:
            seconds, self._started_at = time.perf_counter() - self._started_at, None
            _histogram(metrics.get_meter_provider(), self.duration).record(seconds, self._labels)
            self.span.end()

    def __enter__(self) -> Self:
        self.make_current()
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind and _is_failure(kind):
            self.fail(self.error_type(kind))
        elif kind:
            self.stopped_by(kind.__qualname__)
        self.end()
        if self._token:
            context.detach(self._token)


def _captures_content() -> bool:
    # Instrumentations from before the switch had modes take "true".
    return os.environ.get(_CAPTURE, "").strip().lower() in ("span_only", "span_and_event", "true")


def _is_failure(kind: type[BaseException]) -> bool:
    """False for a cancellation, and for the exceptions by which LangGraph pauses or hands off."""
    # The class is known by its name, because the lower layers may not import LangGraph.
    is_control_flow = any(each.__name__ == "GraphBubbleUp" for each in kind.__mro__)
    return issubclass(kind, Exception) and not is_control_flow


def _given(attributes: Attributes) -> dict[str, Any]:
    return {key: _exportable(value) for key, value in attributes.items() if value is not None}


def _exportable(value: Any) -> Any:
    """Return the value in a form that every exporter takes. A dict or a tuple becomes JSON."""
    if isinstance(value, dict | tuple):
        try:
            value = json.dumps(value, ensure_ascii=False, default=lambda v: type(v).__name__)
        except (TypeError, ValueError, RecursionError):
            value = type(value).__name__
    if isinstance(value, list):
        return [_exportable(each) for each in value]
    # Half of a surrogate pair, which JSON allows, cannot be encoded for export.
    is_safe = not isinstance(value, str) or value.isascii()
    return value if is_safe else value.encode(errors="replace").decode()


@lru_cache(1)
def _tracer(provider: trace.TracerProvider) -> trace.Tracer:
    return provider.get_tracer(_SCOPE)


@lru_cache(16)
def _histogram(provider: metrics.MeterProvider, duration: Duration) -> metrics.Histogram:
    return provider.get_meter(_SCOPE).create_histogram(
        duration.name,
        "s",
        duration.description,
        explicit_bucket_boundaries_advisory=duration.buckets,
    )
