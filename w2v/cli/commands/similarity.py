"""`w2v similarity`"""

from typing import Any

import click

from w2v.cli.loading import load_model
from w2v.cli.options import add_count_option, complete_word, json_option, model_or_vector_file_options, pooling_option
from w2v.cli.output import print_json, print_ranking


@click.command("similarity", short_help="Score two words or sentences, or find the odd one out.")
@click.argument("texts", nargs=-1, required=True, metavar="TEXT TEXT...", shell_complete=complete_word)
@click.option("--odd", is_flag=True, help="Rank three or more TEXTs by cosine with their mean, the outlier first.")
@add_count_option(None, "With --odd, the number of results.")
@pooling_option
@json_option
@model_or_vector_file_options
def command(texts: tuple[str, ...], odd: bool, n: int | None, pooling: str, as_json: bool, **load_options: Any) -> None:
    """Print the cosine similarity of two words or quoted sentences."""
    if odd:
        print_ranking(load_model(**load_options).odd(texts, pooling=pooling)[:n], as_json)
        return
    if len(texts) != 2:
        raise click.UsageError(f"expected two words or quoted sentences, not {len(texts)}; --odd takes three or more")
    score = load_model(**load_options).similarity(*texts, pooling=pooling)
    if as_json:
        print_json({"score": score})
    else:
        print(f"{score:.4f}")
