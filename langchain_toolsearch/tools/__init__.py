"""One tool: its names, its schema and its arguments."""
