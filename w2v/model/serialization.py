"""The stored keys of a model, their validation, and the migration from earlier formats."""

import codecs
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from w2v.errors import W2VError
from w2v.files import PathLike
from w2v.files.overwriting import DEFAULT_POLICY, OverwritePolicy
from w2v.model.arrays import Int32Array
from w2v.model.container import NewerFormatError, Tensors, check_known_names, open_container, write_container
from w2v.model.embeddings import Embeddings
from w2v.model.ranker import TERM_NAMES, VARIANT_COUNT, Ranker
from w2v.model.subwords import NGRAM_HASHES, Subwords
from w2v.model.vocabulary import WORD_TERMINATOR, Vocabulary
from w2v.settings import Settings
from w2v.tokenization import VERSION_1_WORDS

type TensorType = tuple[tuple[str, ...], tuple[str, ...]]
"""The permitted dtypes, and a name for each axis. Axes with the same name must have the same length."""

VALIDATION_CHUNK_BYTES = 1 << 16  # Copies of a whole large vocabulary would cost more in page faults.
OPTIONAL_TENSORS: dict[str, TensorType] = {
    "output": (("float32",), ("words", "dim")),
    "bias": (("float32",), ("words",)),
    "log_kept": (("float32",), ("words",)),
    "tree": (("int32",), ("tree_nodes",)),
    "is_pretrained": (("bool",), ("words",)),
    "pending_hashes": (("int64",), ("pending_words",)),
    "pending_counts": (("float32",), ("pending_words",)),
    "continuations": (("int64",), ("runs", "run_digests")),
}
"""Each is stored under the name of its `Embeddings` field, unless None. Those with a "words" axis follow the rows."""

RANKER_TENSORS: dict[str, TensorType] = {
    "neighbour_rows": (("int32",), ("words", "neighbours")),
    "neighbour_weights": (("float32",), ("words", "sides", "neighbours")),
    "pair_totals": (("float32",), ("words",)),
    "recent_counts": (("float32",), ("words", "variants")),
    "term_weights": (("float32",), ("terms", "variants")),
}
"""Each is stored under the name of its `Ranker` field. A model has all of them or none."""

TENSOR_TYPES: dict[str, TensorType] = {
    **OPTIONAL_TENSORS,
    **RANKER_TENSORS,
    "input": (("float32",), ("words", "dim")),
    "words": (("uint8",), ("word_bytes",)),
    "counts": (("int64", "float64"), ("words",)),
    "subword_buckets": (("int32",), ("buckets",)),
    "subword_vectors": (("float32",), ("buckets", "dim")),
}
MATRICES = {"input", "output", "subword_vectors", "neighbour_rows", "neighbour_weights"}


def save_embeddings(embeddings: Embeddings, path: PathLike, policy: OverwritePolicy = DEFAULT_POLICY) -> None:
    """Write `embeddings` as a model file. Raises `W2VError` if `path` is unwritable or `policy` protects it."""
    settings, subwords = embeddings.settings, embeddings.subwords
    header: dict[str, Any] = {
        "settings": settings.get_stored_values() if settings else None,
        "history": embeddings.history,
        "facts": embeddings.facts,
        "tokenizer": embeddings.tokenizer,
        "subwords": None,
    }
    tensors = {name: tensor for name in OPTIONAL_TENSORS if (tensor := getattr(embeddings, name)) is not None}
    tensors |= {
        "input": embeddings.input,
        "words": np.frombuffer(embeddings.vocabulary.packed, np.uint8),
        "counts": embeddings.vocabulary.exact_counts,
    }
    if embeddings.ranker:
        tensors |= {name: getattr(embeddings.ranker, name) for name in RANKER_TENSORS}
    if subwords:
        header["subwords"] = {
            "lengths": subwords.ngram_lengths,
            "buckets": subwords.bucket_count,
            "hash": subwords.hash_name,
        }
        tensors |= {"subword_buckets": subwords.used_buckets, "subword_vectors": subwords.vectors}
    write_container(path, "model", header, tensors, policy)


def load_embeddings(
    path: PathLike,
    display_name: str | None = None,
    *,
    is_mapped: bool = False,
    matrix_names: Collection[str] | None = None,
) -> Embeddings:
    """Load and validate the model at `path`. Of `MATRICES`, only `matrix_names` (by default all) are read in full.

    `display_name`, `is_mapped` and the errors are those of `open_container`.
    """
    verified_names = None if matrix_names is None else TENSOR_TYPES.keys() - MATRICES | set(matrix_names)
    with open_container(path, "model", display_name, is_mapped=is_mapped, verified_names=verified_names) as contents:
        header, tensors = contents
        if header["version"] == 1:
            header = _migrate_format_1(header)
        _check_tensors(tensors)
        return Embeddings(
            vocabulary=_parse_vocabulary(tensors["words"].tobytes(), tensors["counts"]),
            input=tensors["input"],
            subwords=_parse_subwords(header["subwords"], tensors) if header["subwords"] else None,
            settings=_parse_settings(header["settings"]) if header["settings"] else None,
            history=_parse_history(header["history"]),
            facts=_parse_facts(header["facts"]),
            tokenizer=_parse_settings({"tokenizer": header["tokenizer"]}).tokenizer if header["tokenizer"] else None,
            ranker=_parse_ranker(tensors),
            **{name: tensors[name] for name in OPTIONAL_TENSORS if name in tensors},
        )


def _migrate_format_1(header: dict[str, Any]) -> dict[str, Any]:
    """Return the format 2 header. Format 1 had one n-gram hash, and kept its parameters only in the settings."""
    settings, subwords = header["settings"], None
    if settings and settings["subwords"]:
        subwords = {"lengths": settings["subwords"], "buckets": settings["buckets"], "hash": "w2v"}
    has_words = settings and (settings["format"], settings["tokenizer"]) == ("text", "words")
    return header | {"subwords": subwords, "tokenizer": VERSION_1_WORDS if has_words else None}


def _parse_subwords(parameters: Mapping[str, Any], tensors: Tensors) -> Subwords:
    check_known_names("n-gram hash", [parameters["hash"]], NGRAM_HASHES)
    (min_length, max_length), bucket_count = parameters["lengths"], parameters["buckets"]
    if not all(
        isinstance(value, int) and value > 0 for value in (min_length, max_length - min_length + 1, bucket_count)
    ):
        raise ValueError("'subwords' has an invalid length range or bucket count")
    used_buckets = tensors["subword_buckets"]
    if (used_buckets[1:] <= used_buckets[:-1]).any():
        raise ValueError("tensor 'subword_buckets' is not in ascending order")
    return Subwords(
        (min_length, max_length), bucket_count, used_buckets, tensors["subword_vectors"], parameters["hash"]
    )


def _parse_ranker(tensors: Tensors) -> Ranker | None:
    if tensors.keys().isdisjoint(RANKER_TENSORS):
        return None
    return Ranker(tensors["counts"], **{name: tensors[name] for name in RANKER_TENSORS})


def _parse_history(history: list[dict[str, Any]]) -> list[dict[str, Any]]:
    for metrics in history:
        if "epoch" not in metrics or not all(isinstance(value, int | float | None) for value in metrics.values()):
            raise ValueError("'history' is not a list of epoch metrics")
    return list(history)


def _parse_facts(facts: dict[str, Any]) -> dict[str, Any]:
    if not all(isinstance(rule, str) for rule in facts.get("rules", {}).values()):
        raise ValueError("'rules' has a value that is not a string")
    if not all(isinstance(size_bytes, int) for size_bytes in facts.get("corpus_files", {}).values()):
        raise ValueError("'corpus_files' has a size that is not an integer")
    return facts


def _parse_settings(stored_values: Mapping[str, Any]) -> Settings:
    try:
        return replace(Settings.from_options(**stored_values), explicit_names=frozenset())
    except W2VError as error:  # Such as a loss that this release lacks.
        raise NewerFormatError(error) from error


def _parse_vocabulary(packed: bytes, counts: NDArray[Any]) -> Vocabulary:
    decoder, word_count = codecs.getincrementaldecoder("utf-8")(), 0
    for start in range(0, len(packed), VALIDATION_CHUNK_BYTES):
        chunk = np.frombuffer(packed, np.uint8)[start : start + VALIDATION_CHUNK_BYTES]
        is_terminator = chunk == WORD_TERMINATOR[0]
        decoder.decode((chunk * ~is_terminator).tobytes())  # Raises unless every word is valid UTF-8.
        word_count += int(np.count_nonzero(is_terminator))
    if word_count != len(counts) or not packed.endswith(WORD_TERMINATOR) or not counts.min() >= 0:
        raise ValueError("tensor 'words' does not match tensor 'counts'")
    return Vocabulary(packed, counts)


def _check_tensors(tensors: Tensors) -> None:
    check_known_names("tensor", tensors, TENSOR_TYPES)
    vocabulary_size, dim = tensors["input"].shape
    if not dim:
        raise ValueError("the vector dimension is 0")
    axis_lengths = {"words": vocabulary_size, "dim": dim, "tree_nodes": 2 * vocabulary_size - 1, "run_digests": 2}
    axis_lengths |= {"sides": 2, "terms": len(TERM_NAMES), "variants": VARIANT_COUNT}
    for name, tensor in tensors.items():
        dtypes, axes = TENSOR_TYPES[name]
        expected_shape = tuple(map(axis_lengths.setdefault, axes, tensor.shape, strict=True))
        if tensor.dtype.name not in dtypes or tensor.shape != expected_shape:
            raise ValueError(f"tensor {name!r} has unexpected dtype {tensor.dtype} or shape {tensor.shape}")
    if "tree" in tensors:
        _check_tree(tensors["tree"], vocabulary_size)


def _check_tree(tree: Int32Array, leaf_count: int) -> None:
    """Require a single root, at index `leaf_count`, and every parent to precede its children."""
    parents = tree >> 1
    parent_limits = np.concatenate([np.full(leaf_count, leaf_count - 1), np.arange(leaf_count - 1)])
    if parents[leaf_count] != -1 or (parents >= parent_limits).any() or (np.delete(parents, leaf_count) < 0).any():
        raise ValueError("tensor 'tree' has an invalid parent index")
