"""`w2v eval`"""

from collections.abc import Iterator
from typing import Any

import click

import w2v
from w2v.cli.options import (
    POSITIVE_INT,
    add_count_option,
    add_setting_options,
    json_option,
    models_option,
    vector_file_options,
)
from w2v.cli.output import Metrics, print_json, print_table, split_baselines

LOG_SETTINGS = ("group", "item", "time", "date_order", "delimiter", "no_header")
RANKING_METRICS = {"hit_rate": "hit rate", "ndcg": "NDCG", "mrr": "MRR", "coverage": "coverage"}
BENCHMARK_METRICS = ("accuracy", "accuracy_of_all", "spearman", "pearson", "spearman_of_all")


@click.command("eval", short_help="Evaluate models on analogies, word pairs or a test log.")
@click.argument("test_paths", nargs=-1, required=True, type=click.Path(), metavar="BENCHMARK...")
@click.option(
    "--among",
    type=POSITIVE_INT,
    default=300_000,
    show_default=True,
    metavar="N",
    help="Use only the N most frequent words.",
)
@click.option("--benchmark", is_flag=True, help="Items: read the files as benchmarks, not as a test log.")
@add_count_option(None, "Items: the number of recommendations per test case.  [default: 10]")
@click.option("--history", multiple=True, type=click.Path(), help="Items: the earlier log, if not the training log.")
@add_setting_options(*LOG_SETTINGS)
@json_option
@models_option
@vector_file_options
def command(
    test_paths: tuple[str, ...],
    among: int,
    benchmark: bool,
    as_json: bool,
    model_paths: tuple[str, ...],
    **options: Any,
) -> None:
    """Evaluate models on files of analogies (four words per row) or of word pairs with similarity scores.

    Questions with an unknown word are skipped, so read each metric with its coverage. The "of all" metrics count them
    as errors.

    For an item model, the files are one test log of later events, and ranking metrics are reported with two baselines.
    """
    from w2v.api.model import evaluate_models

    log_options = {name: value for name in ("n", "history", *LOG_SETTINGS) if (value := options.pop(name))}
    models, encoding = [w2v.load(path, **options) for path in model_paths], options["encoding"]
    has_items = any(model.settings and model.settings.input_traits.has_items for model in models)
    # One table per benchmark, with one result per model.
    if log_options or (has_items and not benchmark):
        tables = [[model.eval_log(list(test_paths), encoding=encoding, **log_options) for model in models]]
    else:
        embeddings = [model.embeddings for model in models]
        tables = [evaluate_models(embeddings, path, among=among, encoding=encoding) for path in test_paths]
    if as_json:
        print_json(
            [{"model": path, **metrics} for table in tables for path, metrics in zip(model_paths, table, strict=True)]
        )
        return
    for index, results in enumerate(tables):
        if index:
            print()
        if results[0]["kind"] == "ranking":
            _print_ranking_metrics(model_paths, results)
        else:
            _print_benchmark_metrics(model_paths, results)


def _print_benchmark_metrics(model_paths: tuple[str, ...], results: list[Metrics]) -> None:
    columns = [dict(_format_benchmark_cells(metrics)) for metrics in results]
    rows = [[label, *(column[label] for column in columns)] for label in columns[0]]
    print_table([[results[0]["benchmark"], *model_paths], *rows])


def _print_ranking_metrics(model_paths: tuple[str, ...], results: list[Metrics]) -> None:
    """Print baseline rows under each model, because a baseline is restricted to that model's vocabulary."""
    rows = [[f"at {results[0]['at']}", *RANKING_METRICS.values(), "cases", "unknown"]]
    for path, result in zip(model_paths, results, strict=True):
        model_metrics, baselines = split_baselines(result)
        for label, metrics in {path: model_metrics, **{f"  {name}": baselines[name] for name in baselines}}.items():
            counts = [f"{metrics[name]:,}" if name in metrics else "" for name in ("cases", "unknown")]
            rows.append([label, *(_format_metric(metrics[name]) for name in RANKING_METRICS), *counts])
    print_table(rows)


def _format_metric(value: float | None) -> str:
    return "-" if value is None else f"{value:.3f}"


def _format_benchmark_cells(metrics: Metrics) -> Iterator[tuple[str, str]]:
    """Yield the row label and cell text for each of one model's `metrics`."""
    for name, section in metrics.get("sections", {}).items():
        cell = f"{_format_metric(section['accuracy'])} on {section['coverage']:6.1%}"
        yield f"    {name}", cell if section["answered"] else "-"
    for name in BENCHMARK_METRICS:
        if name in metrics:
            yield "  " + name.replace("_", " "), _format_metric(metrics[name])
    yield f"  coverage of {metrics['questions']:,}", f"{metrics['coverage'] or 0:.1%}"
