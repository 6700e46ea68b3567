"""Reads from definitions which ids a tool requires, and which ids a tool returns."""
