"""`w2v compare`"""

from collections.abc import Sequence
from itertools import zip_longest
from typing import Any

import click

import w2v
from w2v.cli.options import POSITIVE_INT, add_count_option, json_option, vector_file_options
from w2v.cli.output import print_json, print_table, serialize_ranking


@click.command("compare", short_help="Align two models and report their differences.")
@click.argument("model_paths", nargs=2, type=click.Path(), metavar="A B")
@click.argument("word", required=False)
@add_count_option(help="Maximum number of moved words, or the number of neighbours of WORD.")
@click.option(
    "--among",
    type=POSITIVE_INT,
    default=10_000,
    show_default=True,
    metavar="N",
    help="Compare the N most frequent shared words.",
)
@json_option
@vector_file_options
def command(
    model_paths: tuple[str, str], word: str | None, n: int, among: int, as_json: bool, **load_options: Any
) -> None:
    """Align two models or vector files, and report the overlap of nearest neighbours and the words that moved.

    With WORD, print its neighbours in each model instead.
    """
    first_model, second_model = (w2v.load(path, **load_options) for path in model_paths)
    if word is not None:
        _print_neighbours((first_model, second_model), model_paths, word, n, as_json)
        return
    comparison = first_model.compare(second_model, n, among=among)
    if as_json:
        print_json(vars(comparison) | {"moved": serialize_ranking(comparison.moved)})
        return
    print_table(
        [
            ("shared words", f"{comparison.shared:,}"),
            ("compared words", f"{comparison.compared:,}"),
            ("mean cosine after alignment", f"{comparison.cosine:.4f}"),
            ("overlap of 10 nearest neighbours", f"{comparison.agreement:.1%}"),
        ]
    )
    if not comparison.moved:
        print("\nNo word moved more than its counts explain.")
        return
    print("\nWords that moved more than their counts explain:")
    rows = [
        (
            entry.word,
            f"{entry.score:.4f}",
            f"{entry.expected:.4f}",
            *(f"{count:,}" if count else "-" for count in entry.counts),
        )
        for entry in comparison.moved
    ]
    print_table([("word", "cosine", "expected", "count in A", "count in B"), *rows])


def _print_neighbours(models: Sequence[w2v.Model], paths: Sequence[str], word: str, n: int, as_json: bool) -> None:
    results: list[dict[str, Any]] = []
    for model, path in zip(models, paths, strict=True):
        try:
            ranking = serialize_ranking(model.similar(word, n=n))
        except w2v.UnknownWordError as error:
            raise w2v.UnknownWordError(f"{path}: {error}") from None
        count = int(model.embeddings.vocabulary.counts[model.get_index(word)]) if word in model else 0
        results.append({"model": path, "count": count, "similar": ranking})
    if as_json:
        print_json({"query": word, "models": results})
        return
    columns = [
        [
            (result["model"], f"count {result['count']:,}" if result["count"] else ""),
            *((entry["word"], f"{entry['score']:.4f}") for entry in result["similar"]),
        ]
        for result in results
    ]
    print_table((first + second for first, second in zip_longest(*columns, fillvalue=("", ""))), text_column_count=4)
