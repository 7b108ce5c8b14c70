"""Markdown tables for the docs."""

from collections.abc import Iterable


def format_table(header: list[str], rows: Iterable[list[str]]) -> str:
    """Return `header` and `rows` as a table, or an empty string if there are no rows."""
    lines = ["| " + " | ".join(cell.replace("|", r"\|") for cell in row) + " |" for row in [header, *rows]]
    return "\n".join([lines[0], "|---" * len(header) + "|", *lines[1:]]) if lines[1:] else ""
