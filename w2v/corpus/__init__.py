"""Converts text, baskets or events to a vocabulary and a stream of ids."""
