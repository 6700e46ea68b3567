"""Embedding models, and the stores that hold the vectors of tools and lessons."""
