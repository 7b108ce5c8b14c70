from pathlib import Path

import pytest
from item_helpers import EVENT_OPTIONS, format_csv, write_file

import w2v

OPTIONS = {"epochs": 1, "threads": 1}
EVENTS = [(user, f"i{(user + step) % 7}", step) for user in range(9) for step in range(4)]


@pytest.mark.parametrize("options", [{}, {"format": "events", "group": "user", "item": "item"}, {"time": "when"}])
def test_reading_and_vocabulary_settings_are_inherited(options):
    path = write_file(format_csv([*EVENTS, (0, "rare", 9)]))
    initial = w2v.train(path, **EVENT_OPTIONS, **OPTIONS, min_count=1, gap=60, direction="ahead", max_vocab=50)
    continued = w2v.train(path, init=initial, **OPTIONS | options)
    assert continued.settings == initial.settings
    assert dict(continued.vocab())["rare"] == 2


def test_another_item_format_inherits_only_what_applies_to_it():
    initial = w2v.train(write_file(format_csv(EVENTS)), **EVENT_OPTIONS, **OPTIONS, min_count=2, direction="ahead")
    settings = w2v.train([["i1", "i2"]], init=initial, format="baskets", **OPTIONS).settings
    assert (settings.min_count, settings.time, settings.direction) == (2, None, "both")


def test_column_is_inherited_only_by_tables():
    table_path = write_file(format_csv([(1, "tea jam")] * 9, ["id", "text"]))
    initial = w2v.train(table_path, column="text", sample=0, **OPTIONS)
    for path in table_path, write_file("tea jam\n" * 9, "plain.txt"):
        assert dict(w2v.train(path, init=initial, **OPTIONS).vocab()) == {"tea": 18, "jam": 18}


@pytest.mark.parametrize("new_encoding", ["cp1252", "utf-8"])
def test_encoding_is_inherited_unless_the_new_file_is_utf8(new_encoding):
    Path("old.txt").write_text("café thé\n" * 9, encoding="cp1252")
    Path("new.txt").write_text("café thé\n" * 9, encoding=new_encoding)
    initial = w2v.train("old.txt", encoding="cp1252", sample=0, **OPTIONS)
    assert dict(w2v.train("new.txt", init=initial, **OPTIONS).vocab()) == {"café": 18, "thé": 18}
