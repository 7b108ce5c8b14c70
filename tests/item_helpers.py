"""Input files and decoders for the tests of tables, events and baskets."""

import csv
import io
from pathlib import Path

import numpy as np

from w2v.corpus.id_stream import ID_MASK, LINE_START
from w2v.corpus.readers.counted_items import read_items
from w2v.corpus.source import resolve_source
from w2v.settings import Settings

COLUMN_NAMES = ["user", "item", "when"]
EVENT_OPTIONS = {"format": "events", "group": "user", "item": "item", "time": "when"}


def format_csv(rows, column_names=COLUMN_NAMES, **dialect):
    buffer = io.StringIO()
    csv.writer(buffer, **{"lineterminator": "\n", **dialect}).writerows([column_names, *rows])
    return buffer.getvalue()


def write_file(content, path="log.csv"):
    Path(path).write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def read_event_log(corpus, *, keep_group_names=False, **options):
    settings = Settings.from_options(**EVENT_OPTIONS | options)
    return read_items(resolve_source(corpus), settings, keep_group_names=keep_group_names)


def decode_lines(counted_items, min_count=1):
    """Return the training data of `counted_items` as one list of item names per line."""
    vocabulary = counted_items.build_vocabulary(min_count, 10**6)
    ids = counted_items.encode_ids(vocabulary).ids
    lines = np.split(ids, np.flatnonzero(ids & LINE_START))[1:]
    return [[vocabulary[row] for row in line & ID_MASK] for line in lines]
