"""The figures of docs/benchmarks.md. Run `python -m benchmarks --help`."""
