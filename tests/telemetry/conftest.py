from ..recording import otel as otel
