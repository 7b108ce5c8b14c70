"""`w2v predict`"""

import click

from w2v.cli.loading import load_model
from w2v.cli.options import add_count_option, complete_word, json_option, model_option
from w2v.cli.output import print_ranking


@click.command("predict", short_help="Predict context words, with their probabilities.")
@click.argument("word", shell_complete=complete_word)
@model_option
@add_count_option()
@click.option("--as-trained", is_flag=True, help="Estimate probabilities in the subsampled text, not the original.")
@json_option
def command(word: str, path: str, n: int, as_trained: bool, as_json: bool) -> None:
    """Print the context words of WORD with the highest probability.

    The probabilities sum to one over the vocabulary, for every loss function.
    """
    print_ranking(
        load_model("input", "output", path=path).predict(word, n, as_written=not as_trained),
        as_json,
        score_format=".6f",
    )
