"""`w2v similar`: for one query, a file of queries, the whole vocabulary, or an interactive prompt."""

import logging
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from itertools import batched
from typing import Any

import click

import w2v
from w2v.cli.loading import WORD_MATRICES, load_model
from w2v.cli.options import (
    add_count_option,
    among_option,
    complete_word,
    json_option,
    model_or_vector_file_options,
    rank_option,
    read_item_list,
)
from w2v.cli.output import Ranking, escape_cell, print_json, print_ranking, serialize_ranking

type SearchOptions = dict[str, Any]
type QueryResult = tuple[str, Ranking]

QUERY_BATCH_SIZE = 512

logger = logging.getLogger("w2v")


@click.command("similar", short_help="Find the nearest words.")
@click.argument("words", nargs=-1, metavar="[WORD]...", shell_complete=complete_word)
@click.option("--minus", multiple=True, metavar="WORD", shell_complete=complete_word, help="Subtract this word.")
@click.option(
    "--queries", "queries_path", type=click.Path(), metavar="FILE", help="Read one query per line; - is standard input."
)
@click.option("--all", "all_words", is_flag=True, help="Query every word in the vocabulary.")
@add_count_option()
@rank_option
@among_option
@click.option("--allow", type=click.Path(), metavar="FILE", help="Return only these words, one per line.")
@click.option("--exclude", type=click.Path(), metavar="FILE", help="Never return these words, one per line.")
@json_option
@model_or_vector_file_options
def command(
    words: tuple[str, ...],
    minus: tuple[str, ...],
    queries_path: str | None,
    all_words: bool,
    n: int,
    rank: str,
    among: int | None,
    allow: str | None,
    exclude: str | None,
    as_json: bool,
    **load_options: Any,
) -> None:
    """Find the nearest neighbours of the sum of the WORDs.

    With no WORD, it prompts for queries. At the prompt and in --queries, `king woman -man` subtracts a word.
    Multiple queries print one tab-separated line per result (query, word, score), or one line of JSON per query.
    """
    if sum(map(bool, (words or minus, queries_path, all_words))) > 1:
        raise click.UsageError("specify only one of WORD arguments, --queries and --all")
    model = (
        load_model("input", **load_options) if words else load_model(*WORD_MATRICES, is_one_shot=False, **load_options)
    )
    encoding = load_options["encoding"] or "utf-8"
    options: SearchOptions = {"n": n, "rank": rank, "among": among}
    options |= {name: read_item_list(path, encoding) for name, path in [("allow", allow), ("exclude", exclude)] if path}
    if words or minus:
        print_ranking(model.similar(words, minus=minus, **options), as_json)
    elif all_words:
        _print_results(model.neighbours(**options), as_json)
    elif queries_path is None and sys.stdin.isatty():
        _run_prompt(model, options, as_json)
    else:
        from w2v.files.input import InputFile, read_lines

        lines = read_lines(InputFile.from_path(queries_path or "-"), encoding)
        queries = filter(None, map(str.strip, lines))
        if not _print_results(_run_queries(model, queries, options), as_json):
            raise click.UsageError("no queries: specify a WORD, or one query per input line")


def _run_query(model: w2v.Model, query: str, options: SearchOptions) -> list[Any]:
    """Rank the neighbours of `query`. It is first looked up unsplit, because an item name may contain spaces."""
    terms = [query] if query in model and not query.startswith("-") else query.split()
    vocabulary = model.embeddings.vocabulary
    negated_terms = [term for term in terms if term.startswith("-") and len(term) > 1 and vocabulary.find_row(term) < 0]
    positive_terms = [term for term in terms if term not in negated_terms]
    return model.similar(positive_terms, minus=[term[1:] for term in negated_terms], **options)


def _run_queries(model: w2v.Model, queries: Iterable[str], options: SearchOptions) -> Iterator[QueryResult]:
    """Yield each query's ranking. The single-word queries of a batch, the common case, share one matrix product."""
    for batch in batched(queries, QUERY_BATCH_SIZE, strict=False):
        word_rankings = dict(model.neighbours([query for query in batch if not query.startswith("-")], **options))
        for query in batch:
            ranking = word_rankings.get(query, [])
            if not ranking and (query not in word_rankings or len(query.split()) > 1):
                with suppress(w2v.UnknownWordError):
                    ranking = _run_query(model, query, options)
            if not ranking:
                logger.warning(f"No results for {query[:80]!r}: it contains a word that is not in the model.")
            yield query, ranking


def _print_results(results: Iterable[QueryResult], as_json: bool) -> bool:
    """Print `results`, and return whether there was at least one query."""
    query, escape_word = None, cache(escape_cell)
    for query, ranking in results:
        if as_json:
            print_json({"query": query, "similar": serialize_ranking(ranking)})
        else:
            escaped_query = escape_cell(query)
            sys.stdout.write(
                "".join([f"{escaped_query}\t{escape_word(word)}\t{score:.4f}\n" for word, score in ranking])
            )
    return query is not None


def _run_prompt(model: w2v.Model, options: SearchOptions, as_json: bool) -> None:
    with suppress(ImportError):
        import readline  # noqa: F401  (It adds line editing and history to `input`.)
    click.echo("Enter words; prefix a word with - to subtract it. Ctrl-D exits.", err=True)
    with suppress(EOFError):
        while True:
            if query := input("> ").strip():
                try:
                    print_ranking(_run_query(model, query, options), as_json)
                except w2v.UnknownWordError as error:
                    logger.warning(str(error))
    click.echo(err=True)
