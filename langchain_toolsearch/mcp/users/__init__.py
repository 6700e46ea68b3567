"""Servers that are listed and called as the user of each run."""
