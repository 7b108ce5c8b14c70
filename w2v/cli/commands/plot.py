"""`w2v plot`"""

import logging
from typing import Any

import click

import w2v
from w2v.cli.options import complete_word, force_option, models_option, vector_file_options


@click.command("plot", short_help="Plot loss curves, or a 2D map of words.")
@click.argument("words", nargs=-1, metavar="[WORD]...", shell_complete=complete_word)
@click.option("-o", "--output", type=click.Path(), default="plot.png", show_default=True, help="A .png or .svg file.")
@click.option("-n", type=click.IntRange(min=0), default=8, metavar="N", help="Neighbours per word.  [default: 8]")
@force_option
@models_option
@vector_file_options
def command(
    words: tuple[str, ...], output: str, n: int, force: bool, model_paths: tuple[str, ...], **load_options: Any
) -> None:
    """Plot a 2D map of the WORDs and their neighbours or, with no WORD, the loss curves of one or more models."""
    first_model, *other_models = (w2v.load(path, **load_options) for path in model_paths)
    first_model.plot(*words, output=output, n=n, beside=other_models, force=force)
    logging.getLogger("w2v").info(f"Wrote {output}.")
