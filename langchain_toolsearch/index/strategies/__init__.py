"""The ways to rank tools for a query."""
