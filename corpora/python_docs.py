"""Write the docstrings and help topics of the installed Python as a corpus, with one paragraph per line.

Usage: python corpora/python_docs.py FILE
"""

import re
import sys
import sysconfig
from collections.abc import Iterator
from pathlib import Path
from pydoc_data.topics import topics

EXCLUDED_DIRECTORIES = {"site-packages", "dist-packages", "test", "idle_test", "pydoc_data", "__pycache__"}
# Importing a module would run it, and parsing takes ten times as long as this pattern.
DOCSTRING_PATTERN = re.compile(r'^[ \t]*r?"""(.*?)"""|""".*?"""', re.MULTILINE | re.DOTALL)


def iterate_docstrings() -> Iterator[str]:
    """Yield the standard library's docstrings, in a fixed order."""
    for directory, subdirectories, file_names in Path(sysconfig.get_path("stdlib")).walk():
        subdirectories[:] = sorted(set(subdirectories) - EXCLUDED_DIRECTORIES)
        for name in sorted(file_names):
            if name.endswith(".py"):
                yield from DOCSTRING_PATTERN.findall((directory / name).read_text("utf-8", "replace"))


def extract_paragraphs() -> list[str]:
    """Return the distinct paragraphs, without interactive examples."""
    blocks = (block for text in [*topics.values(), *iterate_docstrings()] for block in re.split(r"\n\s*\n", text))
    lines = (" ".join(block.partition(">>>")[0].split()) for block in blocks)
    return list(dict.fromkeys(filter(None, lines)))


if __name__ == "__main__":
    if len(sys.argv) != 2 or sys.argv[1].startswith("-"):
        sys.exit(__doc__)
    Path(sys.argv[1]).write_text("\n".join([*extract_paragraphs(), ""]), "utf-8")
