"""Signing in to a server once, and using and refreshing its tokens from then on."""
