"""The ways to put a thread's tools before a model, one to a file."""
