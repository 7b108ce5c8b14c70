"""One reader per --format, each imported on first use."""

from pkgutil import resolve_name

from w2v.corpus.protocols import CorpusReader, CountedCorpus
from w2v.corpus.source import Source, drop_auxiliary_files
from w2v.settings import Settings

READERS = {
    "text": "w2v.corpus.readers.text:read_text",
    "baskets": "w2v.corpus.readers.baskets:read_baskets",
    "sequences": "w2v.corpus.readers.sequences:read_sequences",
    "events": "w2v.corpus.readers.events:read_events",
}


def get_reader(format_name: str) -> CorpusReader:
    """Import and return the reader of `format_name`, a choice of --format."""
    return resolve_name(READERS[format_name])


def read_corpus(source: Source, settings: Settings) -> CountedCorpus:
    """Read and count `source` in one pass. Raises W2VError if it is unreadable or not in `settings.format`."""
    return get_reader(settings.format)(drop_auxiliary_files(source, settings), settings)
