"""Entry point of `python -m w2v`."""

from w2v.cli import main

main()
