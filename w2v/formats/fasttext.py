"""fastText's model file: a signature, the arguments, the dictionary, the input matrix and the output matrix.

The input matrix has a row per word and then per n-gram bucket. A word's vector is the mean of its own row and those of
its n-grams. Files from before 2017 have no signature, pruned index size or quantization flags.
"""

import re
import struct
from collections.abc import Iterator
from itertools import islice
from typing import IO, NamedTuple, cast

import numpy as np

from w2v.errors import W2VError
from w2v.files.input import InputFile
from w2v.formats.mapping import MappedFile
from w2v.formats.registry import ReadOptions
from w2v.formats.row_blocks import MAX_DIM, decode_words, select_words
from w2v.formats.selection import BLOCK_VALUE_COUNT, Selection
from w2v.model.arrays import Float32Array, Int64Array
from w2v.model.embeddings import Embeddings
from w2v.model.lazy_matrix import ROW_BATCH_SIZE, LazyMatrix, get_thread_count
from w2v.model.subwords import Subwords, hash_encoded_ngrams, sum_bags
from w2v.model.vocabulary import WORD_TERMINATOR, Vocabulary
from w2v.settings import Settings
from w2v.system.threads import map_in_threads

SIGNATURE, VERSION = struct.pack("<i", 793712314), 12
CBOW, SKIPGRAM, SUPERVISED = 1, 2, 3
NEGATIVE_SAMPLING, MAX_LOSS = 2, 4
HEADER = struct.Struct("<12id3iq")
ENTRY_SUFFIX = struct.Struct("<xqb")  # After a word: its terminator, count and type.
MATRIX_SHAPE = struct.Struct("<2q")
_ENTRY = rb"[^\0]*+\0.{9}"


class Header(NamedTuple):
    """The training arguments and the sizes of the dictionary, in stored order."""

    dim: int
    window: int
    epochs: int
    min_count: int
    negatives: int
    word_ngram_length: int
    loss: int
    model: int
    bucket_count: int
    min_length: int
    max_length: int
    lr_update_rate: int
    sample: float
    entry_count: int
    word_count: int
    label_count: int
    token_count: int


def _parse_header(leading_bytes: bytes) -> Header | None:
    """Return the header, or None if it is truncated or implausible."""
    offset = 8 * leading_bytes.startswith(SIGNATURE)
    if len(leading_bytes) < offset + HEADER.size:
        return None
    header = Header(*HEADER.unpack_from(leading_bytes, offset))
    has_valid_enums = 0 < header.loss <= MAX_LOSS and header.model in (CBOW, SKIPGRAM, SUPERVISED)
    has_valid_sizes = 0 < header.dim <= MAX_DIM and min(header.bucket_count, header.word_count, header.label_count) >= 0
    is_valid = has_valid_enums and has_valid_sizes and header.entry_count == header.word_count + header.label_count
    return header if is_valid else None


def matches_header(leading_bytes: bytes) -> bool:
    """Return whether `leading_bytes` starts a fastText model of any kind."""
    return leading_bytes.startswith(SIGNATURE) or _parse_header(leading_bytes) is not None


def matches_export(stream: IO[bytes]) -> bool:
    """Return whether `stream` is an unsupervised fastText model."""
    header = _parse_header(stream.read(8 + HEADER.size))
    return header is not None and header.model != SUPERVISED


def read_embeddings(file: InputFile, options: ReadOptions) -> Embeddings:
    """Map `file`, and return embeddings whose vectors are computed on demand.

    Raises `W2VError` if it is supervised, quantized, corrupt, or not in `options.encoding`.
    """
    mapped_file = MappedFile(file)
    header, entry_offset, matrix_offset = _locate_sections(mapped_file)
    entries = re.compile(rb"([^\0]*+)\0.{9}", re.DOTALL).finditer(mapped_file.buffer, entry_offset)
    raw_words = [entry[1] for entry in islice(entries, min(header.word_count, options.limit or header.word_count))]
    entry_ends = np.cumsum(np.fromiter(map(len, raw_words), np.int64, len(raw_words)) + ENTRY_SUFFIX.size)
    integer_at_offset = np.ndarray(matrix_offset - entry_offset - 8, "<i8", mapped_file.buffer, entry_offset, (1,))
    counts, word_rows = integer_at_offset[entry_ends - 9].clip(0), np.arange(len(raw_words))

    if options.encoding == "utf-8" and not options.unescape and _is_utf8(b" ".join(raw_words)):
        vocabulary = Vocabulary(WORD_TERMINATOR.join([*raw_words, b""]), counts)
    else:
        words, word_rows = select_words(file, decode_words(file, raw_words, options.encoding), options)
        vocabulary = Vocabulary.from_words(words, counts[word_rows])
    matrix = _InputMatrix(mapped_file, matrix_offset, header, raw_words, word_rows)
    vectors = LazyMatrix((len(vocabulary), header.dim), matrix.compute_word_vectors, matrix.sum_word_vectors)
    subwords = None
    if header.bucket_count and header.max_length >= matrix.ngram_lengths[0]:
        ngram_vectors = cast(Float32Array, LazyMatrix((header.bucket_count, header.dim), matrix.get_bucket_vectors))
        buckets = np.arange(header.bucket_count, dtype=np.int32)
        subwords = Subwords(matrix.ngram_lengths, header.bucket_count, buckets, ngram_vectors)
    return Embeddings(vocabulary, cast(Float32Array, vectors), subwords=subwords)


def _is_utf8(data: bytes) -> bool:
    return data.decode(errors="replace").encode() == data


def _locate_sections(mapped_file: MappedFile) -> tuple[Header, int, int]:
    """Return the header, and the offsets of the first dictionary entry and of the input matrix's values."""
    file, buffer = mapped_file.file, mapped_file.buffer
    corruption_error = W2VError(f"{file} is a truncated or corrupt fastText model: get a complete copy")
    flag_bytes = int(buffer[:4] == SIGNATURE)
    if flag_bytes and (version := int.from_bytes(buffer[4:8], "little")) > VERSION:
        raise W2VError(f"{file} is a fastText model of version {version}, and w2v reads versions up to {VERSION}")
    if not (header := _parse_header(buffer[: 8 + HEADER.size])) or not header.word_count:
        raise corruption_error
    entry_offset = HEADER.size + 16 * flag_bytes
    if not (
        entries := re.compile(b"(?:%s){%d}+" % (_ENTRY, header.entry_count), re.DOTALL).match(buffer, entry_offset)
    ):
        raise corruption_error
    pruned_count = int.from_bytes(buffer[entry_offset - 8 * flag_bytes : entry_offset], "little", signed=True)
    shape_offset = entries.end() + 8 * max(0, pruned_count) + flag_bytes
    is_quantized = buffer[shape_offset - flag_bytes : shape_offset] == b"\1"
    if is_quantized or header.model == SUPERVISED:
        kind = "quantized fastText model (.ftz)" if is_quantized else "supervised fastText model (a classifier)"
        raise W2VError(
            f"{file} is a {kind}, and w2v reads only skipgram and cbow models: "
            "use `fasttext print-word-vectors` to write its vectors as text"
        )
    row_count, matrix_offset = header.word_count + header.bucket_count, shape_offset + MATRIX_SHAPE.size
    # The output matrix is not read, but a file that lacks part of it is an interrupted copy.
    end = matrix_offset + flag_bytes + MATRIX_SHAPE.size + 4 * header.dim * (row_count + header.word_count)
    if len(buffer) < end or MATRIX_SHAPE.unpack_from(buffer, shape_offset) != (row_count, header.dim):
        raise corruption_error
    return header, entry_offset, matrix_offset


class _InputMatrix:
    """The matrix at `offset`. Vocabulary row `i` is the entry `word_rows[i]` of `raw_words`."""

    def __init__(
        self, mapped_file: MappedFile, offset: int, header: Header, raw_words: list[bytes], word_rows: Int64Array
    ) -> None:
        self._mapped_file, self._header, self._raw_words, self._word_rows = mapped_file, header, raw_words, word_rows
        self.shape = header.word_count + header.bucket_count, header.dim
        # Bytes, because the floats are unaligned, and `take` would first copy all of them.
        self._row_bytes = np.ndarray((self.shape[0], 4 * header.dim), np.uint8, mapped_file.buffer, offset)
        self.ngram_lengths = max(1, header.min_length), header.max_length if header.bucket_count else 0

    def __getitem__(self, rows: Int64Array) -> Float32Array:
        return self._row_bytes.take(rows, 0).view("<f4")

    def get_bucket_vectors(self, buckets: Int64Array) -> Float32Array:
        self._mapped_file.check_unchanged()
        return self._check_finite(self[self._header.word_count + buckets])

    def compute_word_vectors(self, rows: Int64Array) -> Float32Array:
        self._mapped_file.check_unchanged()
        bag_rows, bag_sizes = self._get_bags(rows)
        vectors = sum_bags(cast(Float32Array, self), bag_rows, bag_sizes)
        vectors /= bag_sizes[:, None].astype(np.float32)
        return self._check_finite(vectors)

    def sum_word_vectors(self, weights: Float32Array) -> Float32Array:
        """Move each word's weight to the rows of its bag, so that each row is read once."""
        self._mapped_file.check_unchanged()
        row_weights = np.zeros(self.shape[0])
        for rows in _split_rows(np.arange(len(weights))):
            bag_rows, bag_sizes = self._get_bags(rows)
            np.add.at(row_weights, bag_rows, np.repeat(weights[rows] / bag_sizes, bag_sizes))

        def sum_rows(rows: Int64Array) -> Float32Array:
            return np.einsum("i,ij", row_weights[rows].astype(np.float32), self[rows])

        sums = list(map_in_threads(sum_rows, _split_rows(np.flatnonzero(row_weights)), get_thread_count()))
        return self._check_finite(np.sum(sums, 0, np.float64).astype(np.float32))

    def _get_bags(self, rows: Int64Array) -> tuple[Int64Array, Int64Array]:
        """Return the matrix rows of each word, its own first, and their number."""
        own_rows = self._word_rows[rows]
        words = list(map(self._raw_words.__getitem__, own_rows.tolist()))
        word_indices, buckets = hash_encoded_ngrams(words, self.ngram_lengths, self._header.bucket_count)
        ngram_counts = np.bincount(word_indices, minlength=len(words))
        ngram_rows = buckets.astype(np.int64) + self._header.word_count
        return np.insert(ngram_rows, np.cumsum(ngram_counts) - ngram_counts, own_rows), ngram_counts + 1

    def _check_finite(self, vectors: Float32Array) -> Float32Array:
        if not np.isfinite(vectors).all():
            raise W2VError(f"{self._mapped_file.file} has a non-finite value: get an intact copy")
        return vectors


def _split_rows(rows: Int64Array) -> Iterator[Int64Array]:
    return (rows[start : start + ROW_BATCH_SIZE] for start in range(0, len(rows), ROW_BATCH_SIZE))


def write_vectors(file: IO[bytes], selection: Selection) -> None:
    """Write `selection` and its model's n-grams to `file`, as a model with the same vector for every word.

    Raises `W2VError` if the n-grams have another hash, or would not match the selected vectors.
    """
    embeddings, words, (word_count, dim) = selection.embeddings, selection.escaped_words, selection.shape
    subwords, settings = embeddings.subwords, embeddings.settings or Settings()
    if subwords and subwords.hash_name != "fasttext":
        raise W2VError(
            "this model's n-grams have the hash of w2v 0.1, which fastText cannot use: train it again without --init, "
            "or export only its words with --format binary"
        )
    if subwords and not selection.is_unmodified:
        raise W2VError("--format fasttext writes the n-grams as trained: omit --vectors and --normalize")
    bucket_count, ngram_lengths = (subwords.bucket_count, subwords.ngram_lengths) if subwords else (0, (0, 0))
    counts = selection.counts.clip(1).tolist()  # fastText divides by them.
    header = Header(
        dim=dim,
        window=settings.window,
        epochs=settings.epochs,
        min_count=min(settings.min_count, counts[-1], 2**31 - 1),
        negatives=max(1, settings.negatives),
        word_ngram_length=1,
        loss=NEGATIVE_SAMPLING,
        model=CBOW if settings.arch == "cbow" else SKIPGRAM,
        bucket_count=bucket_count,
        min_length=ngram_lengths[0],
        max_length=ngram_lengths[1],
        lr_update_rate=100,
        sample=settings.sample,
        entry_count=word_count,
        word_count=word_count,
        label_count=0,
        token_count=sum(counts),
    )
    file.write(SIGNATURE + struct.pack("<i", VERSION) + HEADER.pack(*header) + struct.pack("<q", -1))
    file.writelines(word.encode() + ENTRY_SUFFIX.pack(count, 0) for word, count in zip(words, counts, strict=True))

    def encode_own_rows(span: slice) -> bytes:
        """Solve for each word's own row, so that the mean of its bag is its vector."""
        vectors = selection.compute_block(span)
        if subwords:
            sums, ngram_counts = subwords.sum_ngrams(words[span])
            vectors = (vectors * (ngram_counts[:, None] + 1) - sums).astype(np.float32)
        return vectors.tobytes()

    def encode_output_rows(span: slice) -> bytes:
        if embeddings.output is None or embeddings.tree is not None or not selection.is_unmodified:
            return bytes(4 * dim * len(selection.rows[span]))
        return embeddings.output[selection.rows[span]].tobytes()

    file.write(b"\0" + MATRIX_SHAPE.pack(word_count + bucket_count, dim))
    selection.write_blocks(file, encode_own_rows)
    if subwords:
        _write_buckets(file, subwords, dim)
    file.write(b"\0" + MATRIX_SHAPE.pack(word_count, dim))
    selection.write_blocks(file, encode_output_rows)


def _write_buckets(file: IO[bytes], subwords: Subwords, dim: int) -> None:
    """Write a row for every bucket, with zeros for the unused ones."""
    block_length = 16 * BLOCK_VALUE_COUNT // dim
    for start in range(0, subwords.bucket_count, block_length):
        block = np.zeros((min(block_length, subwords.bucket_count - start), dim), np.float32)
        span = slice(*np.searchsorted(subwords.used_buckets, np.array([start, start + len(block)], np.int32)))
        block[subwords.used_buckets[span] - start] = subwords.vectors[span]
        file.write(block.tobytes())
