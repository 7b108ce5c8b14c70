"""`w2v recommend`"""

import sys
from typing import Any

import click

import w2v
from w2v.cli.options import (
    add_count_option,
    add_setting_options,
    complete_word,
    force_option,
    json_option,
    model_option,
    read_item_list,
)
from w2v.cli.output import print_json, print_ranking, print_table, serialize_ranking


@click.command("recommend", short_help="Recommend items that accompany or follow the given items.")
@click.argument("items", nargs=-1, metavar="[ITEM]...", shell_complete=complete_word)
@model_option
@add_count_option(help="Number of recommendations.")
@click.option("--labels", type=click.Path(), metavar="FILE", help="A table of item titles, for display and lookup.")
@click.option("--allow", type=click.Path(), metavar="FILE", help="Recommend only these items, one per line.")
@click.option("--exclude", type=click.Path(), metavar="FILE", help="Never recommend these items, one per line.")
@click.option("--all", "all_items", is_flag=True, help="Recommend for every item, as a table.")
@click.option("--groups", type=click.Path(), metavar="LOG", help="Recommend for each group or basket of a log.")
@click.option("--repeats", is_flag=True, help="With --groups, also recommend items from the group's history.")
@click.option("-o", "--output", type=click.Path(), metavar="FILE", help="Write the table to FILE, as CSV or .parquet.")
@force_option
@json_option
@add_setting_options("group", "item", "time", "date_order", "delimiter", "no_header", "encoding", "memory", "scratch")
def command(
    items: tuple[str, ...],
    path: str,
    n: int,
    labels: str | None,
    allow: str | None,
    exclude: str | None,
    all_items: bool,
    groups: str | None,
    repeats: bool,
    output: str | None,
    force: bool,
    as_json: bool,
    **log_options: Any,
) -> None:
    """Recommend items that accompany or follow the ITEMs.

    Give a sequence's ITEMs oldest first. They are excluded from the result, and unknown ones are skipped. A log is read
    with the model's training settings, unless options override them.
    """
    from w2v.files.overwriting import OverwritePolicy

    if bool(items) + all_items + bool(groups) != 1:
        raise click.UsageError("specify exactly one of ITEM arguments, --all and --groups LOG")
    if output and (items or as_json):
        raise click.UsageError("-o writes only the table of --all or --groups; redirect other output with >")
    model, encoding = w2v.load(path, mmap=bool(items)), log_options["encoding"] or "utf-8"
    titles = model.labels(labels, encoding=encoding)
    options: dict[str, Any] = {"labels": titles}
    for name, list_path in (("allow", allow), ("exclude", exclude)):
        if list_path:
            options[name] = read_item_list(list_path, encoding)

    if items:
        ranking = model.recommend(items, n, **options)
        if not labels:
            print_ranking(ranking, as_json, score_format=".6f")
        elif as_json:
            print_json([entry | {"label": titles.get(entry["word"])} for entry in serialize_ranking(ranking)])
        else:
            rows = ((item, titles.get(item, ""), f"{probability:.6f}") for item, probability in ranking)
            print_table(rows, text_column_count=2)
        return

    from w2v.queries.recommendation import PopularItems, get_basis

    options |= {"groups": groups, "repeats": repeats, **log_options}
    if as_json:
        for name, ranking in model.recommend_all(n, **options):
            fields = {"group": name, "basis": get_basis(ranking)} if groups else {"given": name}
            print_json(fields | {"items": serialize_ranking(ranking)})
    elif output or not sys.stdout.isatty():
        if output:
            OverwritePolicy([labels, allow, exclude]).check_protected(output)
        model.write_recommendations(output or "-", n, force=force, **options)
    else:
        for name, ranking in model.recommend_all(n, **options):
            key = f"{name} (popular items)" if isinstance(ranking, PopularItems) else name
            print_table([[key, *(titles.get(item, item) for item, _ in ranking)]], text_column_count=n + 1)
