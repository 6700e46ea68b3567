"""The catalog of tools, and the search over it."""
