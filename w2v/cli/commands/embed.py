"""`w2v embed`"""

import logging
from collections.abc import Iterable
from itertools import batched
from typing import Any

import click

from w2v.cli.loading import WORD_MATRICES, load_model
from w2v.cli.options import complete_word, json_option, model_or_vector_file_options, normalize_option, pooling_option
from w2v.cli.output import print_json, print_lines

LINE_BATCH_SIZE = 1024


@click.command("embed", short_help="Print the vectors of words or sentences.")
@click.argument("texts", nargs=-1, metavar="[TEXT]...", shell_complete=complete_word)
@click.option("--lines", "lines_path", type=click.Path(), metavar="FILE", help="Embed each line; - is standard input.")
@pooling_option
@normalize_option
@json_option
@model_or_vector_file_options
def command(
    texts: tuple[str, ...], lines_path: str | None, pooling: str, normalize: bool, as_json: bool, **load_options: Any
) -> None:
    """Print one vector per word or sentence, as numbers or JSON. A sentence pools its known words.

    With --lines, a line with no known word gets a zero vector, so that output line N corresponds to input line N.
    """
    from w2v.files.input import InputFile, read_lines
    from w2v.formats.float_formatter import format_rows

    if bool(texts) == bool(lines_path):
        raise click.UsageError("specify either TEXT arguments or --lines FILE")
    model = load_model(**load_options) if texts else load_model(*WORD_MATRICES, is_one_shot=False, **load_options)
    zero_vector_count = 0
    batches: Iterable[tuple[str, ...]] = [texts]
    if lines_path:
        lines = read_lines(InputFile.from_path(lines_path), load_options["encoding"] or "utf-8")
        batches = batched(lines, LINE_BATCH_SIZE, strict=False)
    for batch in batches:
        vectors = model.embed(batch, normalize=normalize, unknown="zeros" if lines_path else "error", pooling=pooling)
        zero_vector_count += len(vectors) - int(vectors.any(1).sum())
        if as_json:
            for text, vector in zip(batch, vectors.tolist(), strict=True):
                print_json({"text": text, "vector": vector})
        else:
            print_lines(row[1:].decode() for row in format_rows(vectors))  # Each row starts with a space.
    if zero_vector_count and lines_path:
        logging.getLogger("w2v").warning(f"Lines with no known word, whose vectors are zero: {zero_vector_count:,}.")
