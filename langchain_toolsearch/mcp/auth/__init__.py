"""Credentials: where they come from, how requests carry them, and how they stay secret."""
