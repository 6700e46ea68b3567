"""Embedding models, and where vectors are held."""
