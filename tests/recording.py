"""OpenTelemetry's real SDK, with exporters that keep what they get in memory."""

import json

import pytest
from opentelemetry import metrics, trace
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

SWITCH = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"


class Recording:
    def __init__(self):
        self._exporter, self._reader = InMemorySpanExporter(), InMemoryMetricReader()
        self.traces = TracerProvider(shutdown_on_exit=False)
        self.traces.add_span_processor(SimpleSpanProcessor(self._exporter))
        self.meters = MeterProvider([self._reader], shutdown_on_exit=False)
        self.span = self.traces.get_tracer("application").start_as_current_span

    def spans(self, start=""):
        return [each for each in self._exporter.get_finished_spans() if each.name.startswith(start)]

    def one(self, start):
        [span] = self.spans(start)
        return span

    def parent_of(self, span):
        """The name of the span's parent, or None for a root."""
        names = {each.context.span_id: each.name for each in self.spans()}
        return span.parent and names[span.parent.span_id]

    def errors(self, start):
        return [each.attributes.get("error.type") for each in self.spans(start)]

    def points(self, metric):
        data = self._reader.get_metrics_data()
        scopes = [scope for each in data.resource_metrics for scope in each.scope_metrics]
        found = [each for scope in scopes for each in scope.metrics if each.name == metric]
        return [point for each in found for point in each.data.data_points]

    def counts(self, metric, attribute):
        """How many durations the metric has for each value of an attribute."""
        counts = {}
        for point in self.points(metric):
            value = point.attributes.get(attribute)
            counts[value] = counts.get(value, 0) + point.count
        return counts

    @property
    def everything(self):
        """All that would be exported, as text."""
        return "".join(each.to_json() for each in [*self.spans(), self._reader.get_metrics_data()])


def scores(span, key="gen_ai.retrieval.documents"):
    return {hit["id"]: hit["score"] for hit in json.loads(span.attributes[key])}


@pytest.fixture
def otel(monkeypatch):
    """The API lets a process set its providers only once, so this sets them behind its back."""
    recording = Recording()
    monkeypatch.delenv(SWITCH, raising=False)
    monkeypatch.setattr(trace, "_TRACER_PROVIDER", recording.traces)
    monkeypatch.setattr(metrics._internal, "_METER_PROVIDER", recording.meters)
    # MCP SDK 2 would otherwise keep the first test's provider.
    monkeypatch.setattr(trace.ProxyTracer, "_tracer", property(_tracer_of_the_moment))
    return recording


def _tracer_of_the_moment(proxy):
    return trace.get_tracer(proxy._instrumenting_module_name)
