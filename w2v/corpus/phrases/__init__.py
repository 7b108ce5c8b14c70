"""Finds frequent token pairs and joins them into phrases."""
