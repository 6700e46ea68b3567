"""The strategies that rank tools for a query."""
