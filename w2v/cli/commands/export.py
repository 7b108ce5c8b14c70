"""`w2v export`"""

from typing import Any

import click

import w2v
from w2v.cli.loading import WORD_MATRICES, load_model
from w2v.cli.options import force_option, model_or_vector_file_options, normalize_option
from w2v.formats.registry import EXPORT_FORMAT_NAMES, VECTOR_KINDS


@click.command("export", short_help="Write the vectors in another tool's format.")
@click.argument("output_path", default="-", type=click.Path(), metavar="[FILE]")
@click.option(
    "--format",
    type=click.Choice(EXPORT_FORMAT_NAMES),
    help="Output format. By default, inferred from the suffix .bin, .npy, .parquet or .tsv, and otherwise text. "
    "fasttext is fastText's model file, with the n-grams.",
)
@click.option(
    "--vectors",
    type=click.Choice(VECTOR_KINDS),
    default="input",
    help="The word vectors (input, the default), the context vectors, or their sum. "
    "For serving: query and item, whose dot product ranks as `recommend` does.",
)
@normalize_option
@click.option("--vocab", type=click.Path(), metavar="FILE", help="Also write the vocabulary, with counts.")
@click.option("--align-to", type=click.Path(), metavar="MODEL", help="Rotate the vectors into this model's space.")
@force_option
@model_or_vector_file_options
def command(
    output_path: str,
    format: str | None,
    vectors: str,
    normalize: bool,
    vocab: str | None,
    align_to: str | None,
    force: bool,
    path: str,
    **load_options: Any,
) -> None:
    """Write the vectors to FILE or standard output, most frequent word first.

    The suffixes .gz, .bz2, .xz and .zst select compression.
    """
    reference_model = w2v.load(align_to, **load_options) if align_to else None
    matrix_names = WORD_MATRICES if vectors == "input" else (*WORD_MATRICES, "output")
    model = load_model(*matrix_names, is_one_shot=False, path=path, **load_options)
    model.export(
        output_path,
        format=format,
        vectors=vectors,
        normalize=normalize,
        vocab=vocab,
        align_to=reference_model,
        force=force,
    )
