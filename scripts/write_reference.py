"""Write docs/commands.md from each command's `--help`.

Usage: python scripts/write_reference.py
"""

import sys
from pathlib import Path

import click

from w2v.cli import COMMAND_NAMES, root_command

PAGE_PATH = Path(__file__).parent.parent / "docs" / "commands.md"
TERMINAL_WIDTH = 100


def render_reference() -> str:
    """Return the page as Markdown."""
    root_context = click.Context(
        root_command, info_name="w2v", terminal_width=TERMINAL_WIDTH, **root_command.context_settings
    )
    contexts = [
        root_context,
        *(click.Context(root_command.get_command(root_context, name), root_context, name) for name in COMMAND_NAMES),
    ]
    sections = (f"## {context.command_path}\n\n```text\n{context.get_help()}\n```\n" for context in contexts)
    return "\n".join(["# Commands\n\n`python scripts/write_reference.py` writes this page from `--help`.\n", *sections])


if __name__ == "__main__":
    if len(sys.argv) > 1:
        sys.exit(__doc__)
    PAGE_PATH.write_text(render_reference(), "utf-8")
