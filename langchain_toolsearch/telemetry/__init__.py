"""OpenTelemetry spans and metrics, which go nowhere until the application sets up an SDK."""
