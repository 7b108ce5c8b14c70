"""`load`, and the `Model` that `load` and `train` return.

Methods validate their arguments and delegate. Modules that a query does not need are imported inside the methods.
"""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from copy import deepcopy
from itertools import tee
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn

import numpy as np
from numpy.typing import ArrayLike

from w2v.api.arguments import (
    GENSIM_EQUIVALENTS,
    TermsArgument,
    explain_keywords,
    flatten_terms,
    make_embeddings,
    to_text_list,
)
from w2v.api.recommendation import LabelsArgument, make_log_settings, read_group_requests, resolve_labels
from w2v.api.word_list import WordList
from w2v.errors import W2VError, import_extra
from w2v.files import PathLike
from w2v.files.overwriting import OverwritePolicy
from w2v.files.signatures import is_w2v_file
from w2v.formats.loading import open_embeddings
from w2v.formats.registry import check_model_suffix
from w2v.model.arrays import Float32Array, Int64Array
from w2v.model.embeddings import Embeddings
from w2v.model.serialization import save_embeddings
from w2v.queries import prediction, similarity
from w2v.queries.alignment import Comparison, align_embeddings, compare_embeddings
from w2v.queries.cosine_index import CosineIndex, normalize_rows
from w2v.queries.embedding import POOLING_METHODS, Text, TextEmbedder
from w2v.queries.item_resolver import ItemResolver
from w2v.queries.kmeans import cluster_vectors
from w2v.queries.lookup import Scored, find_row, find_vectors, get_row, get_vector, make_unknown_word_error
from w2v.queries.recommendation import RecommendationRequest, recommend_items
from w2v.queries.similarity import Neighbour
from w2v.settings import Settings
from w2v.settings.validation import WordsArgument, parse_choice, parse_count, to_word_list


class Counted(NamedTuple):
    """A word and its count in the training corpus."""

    word: str
    count: int  # type: ignore[assignment]


class Model(Mapping[str, Float32Array]):
    """A read-only mapping from words to vectors, with a method for each command.

    A word is looked up exactly, then through the model's tokenizer. With subwords, `model[word]` also returns a vector
    for a word that is not `in` the model, and `model[words]` a row for each word.
    `among` limits results to that many of the most frequent words.

    Methods raise `UnknownWordError` for a word without a vector, and `W2VError` for any other invalid argument.
    """

    # Mapping equality would compare arrays, which have no truth value.
    __eq__, __hash__ = object.__eq__, object.__hash__

    def __init__(self, embeddings: Embeddings, path: PathLike | None = None) -> None:
        if not isinstance(embeddings, Embeddings):
            raise W2VError("create a model with w2v.train, w2v.load or w2v.Model.from_vectors(words, vectors)")
        embeddings.make_read_only()
        self.embeddings = embeddings
        self.path = None if path is None else Path(path).absolute()
        """The file that the model was loaded from, which no output may overwrite."""
        self._words: WordList | None = None
        self._cached_index: tuple[object, CosineIndex] | None = None
        self._full_indices: dict[str, CosineIndex] = {}
        self._embedder = TextEmbedder(embeddings)

    @classmethod
    def from_vectors(cls, words: Iterable[str], vectors: ArrayLike, counts: ArrayLike | None = None) -> Model:
        """Return a model of distinct `words`, with a copy of their rows of `vectors`.

        The words' corpus `counts` enable the discounted ranking and SIF pooling.
        """
        return cls(make_embeddings(words, vectors, counts))

    def __getitem__(self, word: WordsArgument) -> Float32Array:
        if isinstance(word, str):
            return _make_read_only_view(get_vector(self.embeddings, word).vector)
        vectors, has_vector = find_vectors(self.embeddings, words := to_word_list(word))
        if not has_vector.all():
            raise make_unknown_word_error(self.embeddings, words[has_vector.argmin()])
        return vectors

    if not TYPE_CHECKING:  # A type checker would accept every attribute.

        def __getattr__(self, name: str) -> NoReturn:
            hint = f": use {GENSIM_EQUIVALENTS[name]}" if name in GENSIM_EQUIVALENTS else ""
            raise AttributeError(f"'Model' object has no attribute {name!r}{hint}", name=name, obj=self)

    def __contains__(self, word: object) -> bool:
        return isinstance(word, str) and find_row(self.embeddings, word) >= 0

    def __iter__(self) -> Iterator[str]:
        return iter(self.embeddings.vocabulary.words)

    def __len__(self) -> int:
        return len(self.embeddings.vocabulary)

    def __repr__(self) -> str:
        return f"<w2v.Model: {len(self):,} words, {self.dim} dimensions>"

    # Contents

    @property
    def words(self) -> list[str]:
        """The vocabulary, in the row order of `vectors`. Modifying the list does not affect the model."""
        if self._words is None or self._words.is_modified:
            self._words = WordList(self.embeddings.vocabulary.words)
        return self._words

    @property
    def vectors(self) -> Float32Array:
        """The read-only matrix of word vectors."""
        return _make_read_only_view(np.asarray(self.embeddings.input))

    @property
    def dim(self) -> int:
        """The vector dimension."""
        return self.embeddings.dim

    @property
    def settings(self) -> Settings | None:
        """The training settings, or None for another tool's vector file."""
        return self.embeddings.settings

    @property
    def history(self) -> list[dict[str, Any]]:
        """The metrics of each epoch."""
        return deepcopy(self.embeddings.history)

    @property
    def tokenizer(self) -> str | None:
        """The tokenizer of training, or None for items and for another tool's vector file."""
        return self.embeddings.tokenizer

    def tokenize(self, text: str) -> list[str]:
        """Return the tokens of `text` as `embed` reads them, with phrases joined. Unknown tokens are included."""
        return self._embedder.tokenize_text(text)

    def get_index(self, word: str) -> int:
        """Return the index of `word` in `words` and `vectors`."""
        return get_row(self.embeddings, word)

    def vocab(self, n: int | None = None) -> list[Counted]:
        """Return the `n` most frequent words (by default all) with their counts, which are 0 for a vector file."""
        vocabulary = self.embeddings.vocabulary
        rows = vocabulary.get_most_frequent_rows(None if n is None else parse_count("n", n))
        return list(map(Counted, vocabulary.decode_words(rows), vocabulary.counts[rows].tolist(), strict=True))

    def info(self) -> dict[str, Any]:
        """Return the sizes, training metadata, settings and history as JSON-compatible data."""
        return {
            "words": len(self),
            "dim": self.dim,
            **deepcopy(self.embeddings.facts),
            **({"ranking_weights": ranker.describe_weights()} if (ranker := self.embeddings.ranker) else {}),
            "settings": self.settings.get_stored_values() if self.settings else None,
            "history": self.history,
        }

    # Similarity

    @explain_keywords
    def similar(
        self,
        *words: TermsArgument,
        minus: TermsArgument = (),
        n: int = 10,
        among: int | None = None,
        rank: str = "discounted",
        allow: WordsArgument | None = None,
        exclude: WordsArgument = (),
    ) -> list[Neighbour]:
        """Return the `n` other words nearest to the sum of the unit vectors of `words`, less those of `minus`.

        A term is a word or a vector. `rank` is "discounted", which penalizes words that are rarer than the query, or
        "cosine". A vector has no count, and ranks by cosine. Results are limited to `allow`, and omit `exclude`.
        """
        positive, negative, n = flatten_terms(words), flatten_terms(minus), parse_count("n", n)
        if rank == "discounted" and any(isinstance(term, np.ndarray) for term in positive + negative):
            rank = "cosine"
        index = self._get_search_index(among, rank, allow, exclude)
        return similarity.find_similar_words(self.embeddings, index, positive, negative, n)

    @explain_keywords
    def nearest(self, vector: Iterable[float], n: int = 10, *, among: int | None = None) -> list[Neighbour]:
        """Return the `n` words of highest cosine with `vector`, which must have `dim` finite values."""
        index, query = self._get_search_index(among, "cosine"), np.array(vector, np.float32)
        return similarity.find_similar_words(self.embeddings, index, [query], [], parse_count("n", n))

    @explain_keywords
    def neighbours(
        self,
        words: WordsArgument | None = None,
        n: int = 10,
        *,
        among: int | None = None,
        rank: str = "discounted",
        allow: WordsArgument | None = None,
        exclude: WordsArgument = (),
    ) -> Iterator[tuple[str, list[Neighbour]]]:
        """Yield each of `words` (by default the vocabulary) with its `n` most similar words, in bounded memory.

        An unknown word gets an empty list. `rank`, `allow` and `exclude` are as in `similar`.
        """
        index, vocabulary = self._get_search_index(among, rank, allow, exclude), self.embeddings.vocabulary
        if words is None:
            words = map(vocabulary.__getitem__, vocabulary.get_most_frequent_rows(among))
        query_words = [words] if isinstance(words, str) else words
        return similarity.iterate_neighbours(self.embeddings, index, query_words, parse_count("n", n))

    @explain_keywords
    def analogy(
        self,
        a: str,
        b: str,
        c: str,
        n: int = 10,
        *,
        method: str = "add",
        among: int | None = None,
        rank: str = "discounted",
    ) -> list[Neighbour]:
        """Return `n` answers to "`a` is to `b` as `c` is to ?".

        `method` is "add" (3CosAdd) or "mul" (3CosMul), and `rank` is as in `similar`.
        """
        if parse_choice("method", method, ("add", "mul")) == "add":
            return self.similar(b, c, minus=a, n=n, among=among, rank=rank)
        index = self._get_search_index(among, rank)
        return similarity.solve_cosmul_analogy(self.embeddings, index, [a, b, c], parse_count("n", n))

    def similarity(self, first: Text, second: Text, *, pooling: str = "sif") -> float:
        """Return the cosine of `first` and `second`, each a word, sentence or token list. See `embed` for `pooling`."""
        first_vector, second_vector = self.embed([first, second], normalize=True, pooling=pooling)
        return float(np.clip(first_vector @ second_vector, -1, 1))

    def odd(self, *words: WordsArgument, pooling: str = "sif") -> list[Scored]:
        """Return three or more `words` by ascending cosine with their mean, so that the odd one out is first.

        Each may be a sentence, with `pooling` as in `embed`.
        """
        texts = _flatten_words(words)
        return similarity.rank_outliers(texts, self.embed(texts, pooling=pooling))

    def embed(
        self,
        texts: str | Iterable[Text | None],
        *,
        normalize: bool = False,
        unknown: str = "error",
        pooling: str = "sif",
    ) -> Float32Array:
        """Return one row for each string or token list in `texts`, or one vector for a string.

        `pooling` combines a text's known words: "sif" weights them by smooth inverse frequency and subtracts the mean
        word vector, if the model has counts, and "mean" averages them. `normalize` scales each row to unit length.
        `unknown` is "error" or "zeros", for a missing value or a text with no known word.
        """
        allow_unknown = parse_choice("unknown", unknown, ("error", "zeros")) == "zeros"
        pooling = parse_choice("pooling", pooling, POOLING_METHODS)
        vectors = self._embedder.embed_texts(to_text_list(texts), pooling, allow_unknown=allow_unknown)
        vectors = normalize_rows(vectors) if normalize else vectors
        return vectors[0] if isinstance(texts, str) else vectors

    def classes(self, k: int, *, seed: int = 0) -> dict[str, int]:
        """Return each word's class, from 0 to at most `k` - 1, by spherical k-means with random `seed`."""
        k, seed = parse_count("the number of classes", k, maximum=len(self)), parse_count("seed", seed, minimum=0)
        return dict(zip(self, cluster_vectors(self.vectors, k, seed).tolist(), strict=True))

    # Probabilities. These need output vectors, which another tool's vector file lacks.

    def probabilities(self, word: str, *, as_written: bool = True) -> Float32Array:
        """Return P(y | `word`) for each y in `words`: in the original text if `as_written`, else after subsampling."""
        return prediction.compute_context_probabilities(self.embeddings, word, as_written=as_written)

    @explain_keywords
    def predict(self, word: str, n: int = 10, *, as_written: bool = True) -> list[Scored]:
        """Return the `n` most probable context words of `word`, scored as in `probabilities`."""
        return prediction.predict_contexts(self.embeddings, word, parse_count("n", n), as_written=as_written)

    def score(self, pairs: Iterable[tuple[str, str]], *, as_written: bool = True) -> Float32Array:
        """Return ln P(context | word) for each (word, context) in `pairs`. `as_written` is as in `probabilities`."""
        return prediction.score_word_pairs(self.embeddings, pairs, as_written=as_written)

    # Recommendations

    def labels(self, source: LabelsArgument, *, encoding: str = "utf-8") -> Mapping[str, str]:
        """Return the titles by item id from the table `source`, in `encoding`, for reuse as a `labels` argument."""
        return resolve_labels(self.embeddings, source, encoding)

    @explain_keywords
    def recommend(
        self,
        items: WordsArgument,
        n: int = 10,
        *,
        allow: WordsArgument | None = None,
        exclude: WordsArgument = (),
        labels: LabelsArgument = None,
    ) -> list[Scored]:
        """Return the `n` most probable other items given `items`, with their probabilities.

        A sequence's `items` are oldest first. Unknown ones are skipped with a warning, unless all are unknown. Results
        are limited to `allow`, if given, and omit `exclude`. With `labels`, titles may be used for ids.
        """
        resolver = ItemResolver(self.embeddings, self.labels(labels))
        rows = resolver.get_query_rows(to_word_list(items))
        n, allowed_rows = parse_count("n", n), _get_allowed_rows(resolver, allow, exclude)
        return next(recommend_items(self.embeddings, [RecommendationRequest(rows, rows)], n, allowed_rows))

    def recommend_all(
        self,
        n: int = 10,
        *,
        groups: Any = None,
        repeats: bool = False,
        allow: WordsArgument | None = None,
        exclude: WordsArgument = (),
        labels: LabelsArgument = None,
        **log_options: Any,
    ) -> Iterator[tuple[str, list[Scored]]]:
        """Yield each item, or each group or basket of the event log `groups`, with its `n` recommendations.

        A group's earlier items are omitted unless `repeats`. A group with no known item gets a `PopularItems` list.
        `allow`, `exclude` and `labels` are as in `recommend`. `log_options` give the columns and encoding of `groups`,
        where they differ from those of the training data.
        """
        n = parse_count("n", n)
        allowed_rows = _get_allowed_rows(ItemResolver(self.embeddings, self.labels(labels)), allow, exclude)
        if groups is None:
            requests = (RecommendationRequest(rows, rows) for rows in np.arange(len(self))[:, None])
            return zip(self, recommend_items(self.embeddings, requests, n, allowed_rows), strict=True)
        from w2v.corpus.source import resolve_source

        settings = make_log_settings(self.embeddings, log_options)
        group_requests = read_group_requests(self.embeddings, resolve_source(groups), settings, repeats=repeats)
        for_names, for_requests = tee(group_requests)
        rankings = recommend_items(self.embeddings, (request for _, request in for_requests), n, allowed_rows)
        return zip((name for name, _ in for_names), rankings, strict=True)

    def write_recommendations(
        self,
        path: PathLike,
        n: int = 10,
        *,
        groups: Any = None,
        labels: LabelsArgument = None,
        force: bool = False,
        **options: Any,
    ) -> None:
        """Write the result of `recommend_all`, which takes the other arguments, to `path`.

        The format is CSV, unless the suffix is .tsv or .parquet. `force` lets it replace another kind of file.
        """
        from w2v.corpus.source import get_input_files, resolve_source
        from w2v.formats.recommendations import get_output_kind, write_rankings

        source = None if groups is None else resolve_source(groups)
        labels_path = labels if isinstance(labels, str | os.PathLike) else None
        policy = OverwritePolicy([self.path, labels_path, *(file.origin for file in get_input_files(source))], force)
        policy.check(path, get_output_kind(path))
        titles = self.labels(labels)
        rankings = self.recommend_all(n, groups=source, labels=titles, **options)
        write_rankings(path, rankings, "given" if source is None else "group", titles, policy)

    # Evaluation

    def eval(
        self,
        file: Any,
        *,
        among: int = 300_000,
        benchmark: bool = False,
        encoding: str | None = None,
        **log_options: Any,
    ) -> dict[str, Any]:
        """Return the metrics on `file`, an analogy or similarity benchmark in `encoding`.

        For a model of items, `file` is a test log and `log_options` go to `eval_log`, unless `benchmark` is set.
        """
        if self.embeddings.has_items and not benchmark:
            return self.eval_log(file, encoding=encoding, **log_options)
        if log_options:
            raise W2VError(f"{', '.join(log_options)} can only be used with a test log, for a model of items")
        return evaluate_models([self.embeddings], file, among=among, encoding=encoding)[0]

    def eval_log(self, later: Any, n: int = 10, *, history: Any = None, **log_options: Any) -> dict[str, Any]:
        """Return ranking metrics at `n` on the test log `later`, with the popularity and co-occurrence baselines.

        `history` is the preceding log, which supplies each group's earlier items and the co-occurrence counts. It
        defaults to the training files, if they are unchanged. `log_options` are as in `recommend_all`.
        """
        from w2v.corpus.source import resolve_source
        from w2v.evaluation.log_evaluation import evaluate_test_log

        settings, n = make_log_settings(self.embeddings, log_options), parse_count("n", n)
        model_directory = self.path.parent if self.path else Path()
        history_source = None if history is None else resolve_source(history)
        return evaluate_test_log(self.embeddings, model_directory, resolve_source(later), history_source, settings, n)

    def plot(
        self,
        *words: WordsArgument,
        output: PathLike = "plot.png",
        n: int = 8,
        beside: Sequence[Model] = (),
        force: bool = False,
    ) -> None:
        """Draw a map of `words` with `n` neighbours each to `output`. This needs the `plot` extra.

        Without `words`, draw the loss curves of this model and of the models in `beside`. `force` lets `output`
        replace a file that w2v did not draw.
        """
        import_extra("matplotlib", "plot")
        from w2v.evaluation.plots import draw_loss_curves, draw_word_map

        models, query_words = [self, *beside], _flatten_words(words)
        policy = OverwritePolicy([model.path for model in models], force)
        if not query_words:
            histories = [
                (os.path.relpath(model.path) if model.path else f"model {number}", model.history)
                for number, model in enumerate(models, 1)
            ]
            draw_loss_curves(histories, output, policy)
        elif beside:
            raise W2VError("a word map shows one model: give only one, or omit the words to compare loss curves")
        else:
            n = parse_count("n", n, minimum=0)
            word_groups, query_count = similarity.group_neighbours(
                self.embeddings, self._get_search_index(), query_words, n
            )
            draw_word_map(word_groups, self.embed(list(word_groups)), query_count, output, policy)

    def compare(self, other: Model, n: int = 10, *, among: int = 10_000) -> Comparison:
        """Compare with `other` on the `among` most frequent shared words, and list up to `n` words that moved."""
        n, among = parse_count("n", n), parse_count("among", among, minimum=2)
        return compare_embeddings(self.embeddings, other.embeddings, n, among)

    def aligned_to(self, other: Model) -> Model:
        """Return this model rotated into the vector space of `other`, which must have at least as many dimensions."""
        return Model(align_embeddings(self.embeddings, other.embeddings), self.path)

    # Output

    def save(self, path: PathLike, *, force: bool = False) -> None:
        """Write the model to `path`. `force` lets it replace a file that is not a model."""
        check_model_suffix(path)
        vector_file_path = None if self.path and is_w2v_file(self.path) else self.path  # A model may update its file.
        save_embeddings(self.embeddings, path, OverwritePolicy([vector_file_path], force))

    def export(
        self,
        path: PathLike = "-",
        *,
        format: str | None = None,
        vectors: str = "input",
        normalize: bool = False,
        vocab: PathLike | None = None,
        align_to: Model | None = None,
        force: bool = False,
    ) -> None:
        """Write vectors to `path` in `format` (by default chosen by suffix), and the words and counts to `vocab`.

        `vectors` is "input", "output", "sum", "query" or "item". `normalize` scales them to unit length, and `align_to`
        rotates them as in `aligned_to`. `force` lets each output replace another kind of file.
        """
        from w2v.formats.exporting import export_vectors

        export_vectors(
            self.embeddings if align_to is None else align_embeddings(self.embeddings, align_to.embeddings),
            path,
            format_name=format,
            vector_kind=vectors,
            normalize=normalize,
            vocabulary_path=vocab,
            policy=OverwritePolicy([self.path, None if align_to is None else align_to.path], force),
        )

    def _get_search_index(
        self,
        among: int | None = None,
        rank: str = "discounted",
        allow: WordsArgument | None = None,
        exclude: WordsArgument = (),
    ) -> CosineIndex:
        """Each `rank`'s index of all rows is cached, and the most recent restricted one: they hold the norms."""
        vocabulary, cached = self.embeddings.vocabulary, self._cached_index
        rank = parse_choice("rank", rank, ("discounted", "cosine"))
        key = among, rank, None if allow is None else to_word_list(allow), to_word_list(exclude)
        if cached is None or cached[0] != key:
            rows = _get_allowed_rows(ItemResolver(self.embeddings, {}), *key[2:])
            if among is not None:
                frequent_rows = vocabulary.get_most_frequent_rows(parse_count("among", among))
                rows = frequent_rows if rows is None else np.intersect1d(rows, frequent_rows)
                if not len(rows):
                    raise W2VError(
                        f"--allow and --exclude leave none of the {among:,} most frequent words: raise --among"
                    )
            if not (index := self._full_indices.get(rank)):
                counts = self.embeddings.get_evidence_counts() if rank == "discounted" else None
                index = self._full_indices[rank] = CosineIndex(self.embeddings.input, counts)
            cached = self._cached_index = key, index if rows is None else index.restrict_rows(rows)
        return cached[1]


def load(
    path: PathLike = "model.w2v",
    *,
    limit: int | None = None,
    encoding: str | None = None,
    unescape: bool = False,
    mmap: bool = False,
) -> Model:
    """Open the model at `path`, or a file in any format of `export`, which may be compressed or in an archive.

    `archive.zip/member` names one of several members. A fastText model is always memory-mapped.
    `limit` keeps a model's most frequent words, or a vector file's first rows. `encoding` applies to a vector file, and
    `unescape` decodes the names that `export` percent-encoded. With `mmap`, a model is memory-mapped instead of read,
    so processes share it, but its file must not be written in place. Raises `W2VError` if the file is invalid.
    """
    return Model(open_embeddings(path, limit=limit, encoding=encoding, unescape=unescape, is_mapped=mmap), path)


def evaluate_models(
    models: Iterable[Embeddings], benchmark_path: PathLike, *, among: int, encoding: str | None
) -> list[dict[str, Any]]:
    """Return the metrics of each of `models` on a benchmark in `encoding`, using the `among` most frequent words.

    `benchmark_path` is read once, so it may be a pipe. Raises `W2VError` if it is unreadable or malformed.
    """
    from w2v.evaluation.benchmark_metrics import evaluate_benchmark
    from w2v.evaluation.benchmark_reader import read_benchmark

    benchmark = read_benchmark(benchmark_path, encoding or "utf-8")
    return [evaluate_benchmark(embeddings, benchmark, parse_count("among", among)) for embeddings in models]


def _flatten_words(arguments: Iterable[WordsArgument]) -> list[str]:
    return [word for argument in arguments for word in to_word_list(argument)]


def _get_allowed_rows(resolver: ItemResolver, allow: WordsArgument | None, exclude: WordsArgument) -> Int64Array | None:
    return resolver.get_allowed_rows(None if allow is None else to_word_list(allow), to_word_list(exclude))


def _make_read_only_view(array: Float32Array) -> Float32Array:
    view = array.view()
    view.flags.writeable = False
    return view
