"""Tokenizes and counts text, on all threads and in bounded memory."""
