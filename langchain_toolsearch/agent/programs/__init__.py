"""Runs a program inside a graph, and makes each of its calls a call like any other."""
