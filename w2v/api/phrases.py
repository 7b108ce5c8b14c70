"""`Phrases`, and its JSON file."""

import json
import logging
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, Self

from w2v.corpus.phrases.joining import Connectors, join_phrases, to_plain_text, to_token_lists, tokenize_chunks
from w2v.corpus.phrases.scoring import PhraseScores, learn_phrases
from w2v.corpus.readers.text import read_chunks
from w2v.corpus.source import CorpusArgument, TokenizedLines, adopt_list_tokenizer, drop_auxiliary_files, resolve_source
from w2v.corpus.tokens.chunking import TextChunks
from w2v.errors import W2VError
from w2v.files import PathLike
from w2v.files.input import InputFile, read_decoded_chunks
from w2v.files.output import open_output
from w2v.files.overwriting import OutputKind, OverwritePolicy
from w2v.settings import Settings
from w2v.settings.validation import make_choice_type, make_float_type, make_int_type, parse_value
from w2v.tokenization import WORD_RULES_VERSION, apply_word_rules, tokenize

FORMAT_VERSION = 1
PHRASES_KIND = OutputKind.from_prefix("a phrases file", b'{"w2v_phrases"')
MAX_PASSES = 8
READER_OPTIONS = (
    "tokenizer",
    "encoding",
    "encoding_errors",
    "column",
    "delimiter",
    "no_header",
    "threads",
    "memory",
    "scratch",
)
# The default threshold and the valid thresholds of each --scoring.
THRESHOLDS = {"classic": (10.0, make_float_type(0, 1e18)), "npmi": (0.5, make_float_type(-1, 1))}
_FILE_NAME = re.compile(r".*\w(/\w.*|\.[a-z]\w{1,7})")

logger = logging.getLogger("w2v")


@dataclass(frozen=True, repr=False)
class Phrases:
    """Phrases such as `new_york`, learned from one corpus and joinable in any other."""

    passes: list[PhraseScores]
    """For each pass, the tokens of each phrase and its score, by descending score."""
    connectors: tuple[str, ...]
    tokenizer: str
    word_rules: int = WORD_RULES_VERSION

    def __repr__(self) -> str:
        return f"<Phrases: {sum(map(len, self.passes)):,}>"

    def __getitem__(self, tokens: Iterable[str]) -> list[str]:
        """Return one line's `tokens` with the phrases joined. A string is tokenized first.

        Unlike `apply`, this builds no index, so it suits one call per line.
        """
        if isinstance(tokens, str):
            tokens = tokenize(tokens, apply_word_rules(self.tokenizer, self.word_rules))
        line = [token for token in tokens if token]
        for phrases in self.passes:
            joined, next_index = [], 0
            for first, last in pairwise(index for index, token in enumerate(line) if token not in self.connectors):
                if first >= next_index and (words := tuple(line[first : last + 1])) in phrases:
                    joined += [*line[next_index:first], "_".join(words)]
                    next_index = last + 1
            line = joined + line[next_index:]
        return line

    @property
    def scores(self) -> dict[str, float]:
        """Each joined phrase, by descending score, with its score in the first pass that found it."""
        scores = {"_".join(words): score for phrases in self.passes[::-1] for words, score in reversed(phrases.items())}
        return dict(sorted(scores.items(), key=lambda item: (-item[1], item[0])))

    @classmethod
    def learn(cls, corpus: CorpusArgument, **options: Any) -> Self:
        """Find the phrases in `corpus`, which is anything that `w2v.train` reads as text.

        `options` are those of `w2v phrases`. Raises W2VError if an option is invalid or the corpus is unreadable.
        """
        return cls.learn_and_join(corpus, **options)[0]

    @classmethod
    def learn_and_join(
        cls,
        corpus: CorpusArgument,
        *,
        scoring: str = "classic",
        threshold: float | None = None,
        min_count: int | None = None,
        passes: int = 1,
        connectors: str | Iterable[str] = (),
        **options: Any,
    ) -> tuple[Self, Iterator[bytes]]:
        """Like `learn`, but also return the joined text as chunks of UTF-8. `corpus` is read only once."""
        settings = _make_settings(options, min_count=min_count)
        scoring = parse_value("--scoring", scoring, make_choice_type(THRESHOLDS))
        default_threshold, threshold_type = THRESHOLDS[scoring]
        threshold = default_threshold if threshold is None else parse_value("--threshold", threshold, threshold_type)
        pass_count = parse_value("--passes", passes, make_int_type(1, MAX_PASSES))
        chunks, settings = _read_corpus(corpus, settings)
        words = _parse_connectors(connectors, None if chunks.has_exact_tokens else settings.effective_tokenizer)
        phrases = cls([], words, settings.tokenizer, settings.word_rules)
        text, connector_set = tokenize_chunks(chunks, settings.thread_count), Connectors(words)
        for pass_number in range(1, pass_count + 1):
            scores, text = learn_phrases(text, connector_set, scoring, threshold, settings)
            phrases.passes.append(scores)
            hint = "" if scores or pass_number > 1 else " Use more text, or lower --threshold or --min-count."
            logger.info(f"Phrases found in pass {pass_number}: {len(scores):,}.{hint}")
        return phrases, to_plain_text(text)

    def apply(self, corpus: CorpusArgument, **options: Any) -> Iterator[list[str]]:
        """Yield the tokens of each line of `corpus` with the phrases joined, as input for `w2v.train`.

        A list of two or more words that are not file names is one line. `options` control reading. Raises W2VError if
        they select another tokenizer than the phrases were learned with.
        """
        text = self._join_corpus([corpus] if _is_token_list(corpus) else corpus, options)
        return TokenizedLines(to_token_lists(text), self.tokenizer, self.word_rules)

    def join(self, corpus: CorpusArgument, **options: Any) -> Iterator[bytes]:
        """Like `apply`, but yield chunks of UTF-8 text, which is faster and never holds a whole line in memory."""
        return to_plain_text(self._join_corpus(corpus, options))

    def _join_corpus(self, corpus: Any, options: dict[str, Any]) -> Iterator[bytes]:
        settings = _make_settings(options).apply_defaults(tokenizer=self.tokenizer)
        if settings.tokenizer != self.tokenizer:
            raise W2VError(f"these phrases were learned with --tokenizer {self.tokenizer}: omit that option")
        chunks, _ = _read_corpus(corpus, replace(settings, word_rules=self.word_rules))
        text, connector_set = tokenize_chunks(chunks, settings.thread_count), Connectors(self.connectors)
        for phrases in self.passes:
            text = join_phrases(text, phrases, connector_set, settings.thread_count)
        return text

    def save(self, path: PathLike, *, force: bool = False) -> None:
        """Write the phrases to `path` as JSON, one per line. `force` lets it replace another kind of file.

        Raises W2VError if `path` is protected, or the write fails.
        """
        passes = [[{"words": words, "score": score} for words, score in phrases.items()] for phrases in self.passes]
        header = {"w2v_phrases": FORMAT_VERSION, "tokenizer": self.tokenizer, "connectors": self.connectors}
        text = json.dumps(header | {"word_rules": self.word_rules, "passes": passes}, ensure_ascii=False)
        with open_output(path, PHRASES_KIND, OverwritePolicy(force=force)) as file:
            file.write(text.replace('{"words": [', '\n{"words": [').encode() + b"\n")

    @classmethod
    def load(cls, path: PathLike) -> Self:
        """Read the phrases that `save` wrote to `path`. Raises W2VError if the file is unreadable or invalid."""
        file = InputFile.from_path(path)
        try:
            chunks = read_decoded_chunks(file)
            if '"w2v_phrases"' not in (first_chunk := next(chunks, "")):  # Avoids loading a corpus passed by mistake.
                raise ValueError('it does not start with "w2v_phrases"')
            document = json.loads(first_chunk + "".join(chunks))
            if document["w2v_phrases"] > FORMAT_VERSION:
                raise W2VError(f"{file} was written by a newer w2v: upgrade w2v")
            passes = [
                {_parse_words(entry["words"], min_length=2): float(entry["score"]) for entry in entries}
                for entries in document["passes"]
            ]
            tokenizer = Settings.from_options(tokenizer=document["tokenizer"]).tokenizer
            word_rules = int(document.get("word_rules", 1))
            return cls(passes, _parse_words(document["connectors"], min_length=0), tokenizer, word_rules)
        except (ValueError, LookupError, TypeError, OverflowError, RecursionError) as error:
            raise W2VError(f"{file} is not a valid phrases file ({error}): create one with --save") from error


def _make_settings(reader_options: dict[str, Any], min_count: int | None = None) -> Settings:
    if invalid_options := reader_options.keys() - READER_OPTIONS:
        raise W2VError(
            f"unknown option {min(invalid_options)!r} for phrases: the reader options are {', '.join(READER_OPTIONS)}"
        )
    return Settings.from_options(**reader_options, min_count=min_count)


def _read_corpus(corpus: CorpusArgument, settings: Settings) -> tuple[TextChunks, Settings]:
    """Return the chunks of `corpus`, and `settings` with the tokenizer that made its tokens."""
    source = drop_auxiliary_files(resolve_source(corpus), settings)
    chunks = read_chunks(source, settings)
    return chunks, adopt_list_tokenizer(settings, source) if chunks.has_exact_tokens else settings


def _is_token_list(corpus: object) -> bool:
    """Distinguish one line's tokens from paths, of which a mistyped one must still raise an error, and from lines."""
    if not isinstance(corpus, list | tuple) or len(corpus) < 2:
        return False
    are_words = all(isinstance(item, str) and len(item.split()) == 1 for item in corpus)
    return are_words and not all(os.path.lexists(item) or _FILE_NAME.fullmatch(item) for item in corpus)


def _parse_connectors(connectors: str | Iterable[str], tokenizer: str | None) -> tuple[str, ...]:
    """Return the sorted `connectors` as `tokenizer` normalizes them. None keeps them unchanged."""
    words = connectors.replace(",", " ").split() if isinstance(connectors, str) else list(connectors)
    if any(not isinstance(word, str) or not word or "_" in word for word in words):
        raise W2VError("--connectors must be single words, without '_'")
    return tuple(sorted({token for word in words for token in (tokenize(word, tokenizer) if tokenizer else [word])}))


def _parse_words(value: Any, min_length: int) -> tuple[str, ...]:
    if not isinstance(value, list) or len(value) < min_length or not all(map(str.encode, value)):
        raise ValueError(f"{value!r:.60} is not a list of words")
    return tuple(value)
