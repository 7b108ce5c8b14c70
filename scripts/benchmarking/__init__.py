"""Modules of benchmark.py."""
