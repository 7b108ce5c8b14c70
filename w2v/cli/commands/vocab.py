"""`w2v vocab`"""

from typing import Any

import click

from w2v.cli.loading import load_model
from w2v.cli.options import POSITIVE_INT, add_count_option, json_option, model_or_vector_file_options
from w2v.cli.output import escape_cell, print_json, print_lines


@click.command("vocab", short_help="List the vocabulary, with counts or k-means classes.")
@click.option("--classes", type=POSITIVE_INT, metavar="K", help="Cluster into K classes by k-means, and sort by class.")
@add_count_option(None, "Print only the N most frequent words.")
@json_option
@model_or_vector_file_options
def command(classes: int | None, n: int | None, as_json: bool, **load_options: Any) -> None:
    """List words and counts, tab-separated, most frequent first. A vector file has no counts, so they are 0."""
    model = load_model(*(["input"] if classes else []), is_one_shot=False, **load_options)
    rows: list[tuple[Any, ...]] = list(model.vocab(n))
    if classes:
        class_by_word = model.classes(classes)
        rows = sorted(((word, count, class_by_word[word]) for word, count in rows), key=lambda row: row[2])
    if as_json:
        print_json([dict(zip(("word", "count", "class"), row, strict=False)) for row in rows])
    else:
        print_lines("\t".join([escape_cell(word), *map(str, numbers)]) for word, *numbers in rows)
