"""One connection to one server: its session, and the stdio or HTTP transport under it."""
