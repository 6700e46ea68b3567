"""An OpenTelemetry collector that speaks OTLP over gRPC. Usage: collector.py PORT JOURNAL

It appends each span and metric to the journal, as a line of JSON.
"""

import json
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
from google.protobuf.json_format import MessageToDict
from opentelemetry.proto.collector.metrics.v1 import metrics_service_pb2, metrics_service_pb2_grpc
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2, trace_service_pb2_grpc

PORT, JOURNAL = sys.argv[1:]
writing = threading.Lock()


def note(scopes, kind):
    with writing, Path(JOURNAL).open("a") as journal:
        for scope in scopes:
            for each in getattr(scope, kind):
                entry = MessageToDict(each) | {"signal": kind, "scope": scope.scope.name}
                print(json.dumps(entry), file=journal)


class Traces(trace_service_pb2_grpc.TraceServiceServicer):
    def Export(self, request, context):
        for resource in request.resource_spans:
            note(resource.scope_spans, "spans")
        return trace_service_pb2.ExportTraceServiceResponse()


class Metrics(metrics_service_pb2_grpc.MetricsServiceServicer):
    def Export(self, request, context):
        for resource in request.resource_metrics:
            note(resource.scope_metrics, "metrics")
        return metrics_service_pb2.ExportMetricsServiceResponse()


server = grpc.server(ThreadPoolExecutor(2))
trace_service_pb2_grpc.add_TraceServiceServicer_to_server(Traces(), server)
metrics_service_pb2_grpc.add_MetricsServiceServicer_to_server(Metrics(), server)
server.add_insecure_port(f"127.0.0.1:{PORT}")
server.start()
server.wait_for_termination()
