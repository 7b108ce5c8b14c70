"""`w2v analogy`"""

from typing import Any

import click

from w2v.cli.loading import load_model
from w2v.cli.options import (
    add_count_option,
    among_option,
    complete_word,
    json_option,
    model_or_vector_file_options,
    rank_option,
)
from w2v.cli.output import print_ranking


@click.command("analogy")
@click.argument("words", nargs=3, metavar="A B C", shell_complete=complete_word)
@click.option("--method", type=click.Choice(["add", "mul"]), default="add", help="3CosAdd (the default) or 3CosMul.")
@add_count_option()
@rank_option
@among_option
@json_option
@model_or_vector_file_options
def command(
    words: tuple[str, str, str], method: str, rank: str, n: int, among: int | None, as_json: bool, **load_options: Any
) -> None:
    """Solve an analogy: A is to B as C is to what?"""
    print_ranking(
        load_model("input", **load_options).analogy(*words, n, method=method, among=among, rank=rank), as_json
    )
