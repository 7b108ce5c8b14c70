"""The table of vector file formats. A new format is one module in this package and one row of `VECTOR_FORMATS`.

Functions are imported on first call, so that `--help` can list the formats without loading numpy.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

from w2v.errors import OPTION_METAVARS, W2VError
from w2v.files import PathLike
from w2v.files.output import strip_compression_suffix
from w2v.files.signatures import PARQUET_SIGNATURE, is_w2v_file
from w2v.formats.escaping import UNSAFE_IN_FIELD, UNSAFE_IN_LABEL

if TYPE_CHECKING:
    from w2v.files.input import InputFile
    from w2v.formats.selection import Selection
    from w2v.model.embeddings import Embeddings


@dataclass(frozen=True)
class ReadOptions:
    """The options of `load`, for a format's reader."""

    limit: int | None
    encoding: str
    unescape: bool
    is_mapped: bool = False
    matrix_names: Collection[str] | None = None


@dataclass(frozen=True, kw_only=True)
class VectorFormat:
    """How to detect, read and write one file format. A function is None where the format lacks that operation."""

    suffixes: tuple[str, ...] = ()
    """The output suffixes that select this format when `--format` is absent."""
    matches_header: Callable[[bytes], bool] | None = None
    """Tests the leading decompressed bytes of an input. Later rows of the table take precedence."""
    read_embeddings: Callable[[InputFile, ReadOptions], Embeddings] | None = None
    write_vectors: Callable[[IO[bytes], Selection], None] | None = None
    matches_export: Callable[[IO[bytes]], int] | None = None
    """Nonzero for an existing file that an export may replace. With a `vocabulary_suffix`, it is the row count."""
    is_binary: bool = False
    """Whether the output is unsuitable for a terminal."""
    unsafe_pattern: str = UNSAFE_IN_FIELD
    """The characters to escape in `Selection.escaped_words` and in the vocabulary file."""
    vocabulary_suffix: str | None = None
    """For a format that holds no words: the suffix of the vocabulary file that is written by default."""
    vocabulary_line: str = "{word} {count}\n"
    has_subwords: bool = False
    """Whether the file holds the n-gram vectors."""

    def get_vocabulary_path(self, path: PathLike) -> Path:
        """Return the default path of the vocabulary file for the vectors at `path`."""
        return strip_compression_suffix(path).with_suffix(self.vocabulary_suffix or "")


def _import_lazily(module_name: str, function_name: str) -> Callable[..., Any]:
    return lambda *arguments: getattr(import_module(f"w2v.formats.{module_name}"), function_name)(*arguments)


VECTOR_FORMATS = {
    "text": VectorFormat(  # The reader also accepts GloVe and fastText .vec files.
        matches_header=_import_lazily("word2vec_text", "matches_header"),
        read_embeddings=_import_lazily("word2vec_text", "read_embeddings"),
        write_vectors=_import_lazily("word2vec_text", "write_vectors"),
        matches_export=_import_lazily("recognition", "is_text_export"),
    ),
    "binary": VectorFormat(
        suffixes=(".bin",),
        matches_header=_import_lazily("word2vec_binary", "matches_header"),
        read_embeddings=_import_lazily("word2vec_binary", "read_embeddings"),
        write_vectors=_import_lazily("word2vec_binary", "write_vectors"),
        matches_export=_import_lazily("recognition", "is_binary_export"),
        is_binary=True,
    ),
    "glove": VectorFormat(
        write_vectors=_import_lazily("word2vec_text", "write_rows"),
        matches_export=_import_lazily("recognition", "is_glove_export"),
    ),
    "npy": VectorFormat(
        suffixes=(".npy",),
        matches_header=lambda leading_bytes: leading_bytes.startswith(b"\x93NUMPY"),
        read_embeddings=_import_lazily("npy", "read_embeddings"),
        write_vectors=_import_lazily("npy", "write_vectors"),
        matches_export=_import_lazily("recognition", "count_npy_rows"),
        is_binary=True,
        vocabulary_suffix=".vocab",
    ),
    "parquet": VectorFormat(
        suffixes=(".parquet", ".parq", ".pq"),
        matches_header=lambda leading_bytes: bool(PARQUET_SIGNATURE.match(leading_bytes)),
        read_embeddings=_import_lazily("parquet", "read_embeddings"),
        write_vectors=_import_lazily("parquet", "write_vectors"),
        matches_export=_import_lazily("recognition", "is_parquet_export"),
        is_binary=True,
    ),
    "projector": VectorFormat(
        suffixes=(".tsv",),
        matches_header=_import_lazily("projector", "matches_header"),
        read_embeddings=_import_lazily("projector", "read_embeddings"),
        write_vectors=_import_lazily("projector", "write_vectors"),
        matches_export=_import_lazily("recognition", "count_projector_rows"),
        unsafe_pattern=UNSAFE_IN_LABEL,
        vocabulary_suffix=".metadata.tsv",
        vocabulary_line="{word}\n",
    ),
    "pickle": VectorFormat(
        matches_header=_import_lazily("pickles", "matches_header"),
        read_embeddings=_import_lazily("pickles", "raise_pickle_error"),
    ),
    "fasttext": VectorFormat(
        matches_header=_import_lazily("fasttext", "matches_header"),
        read_embeddings=_import_lazily("fasttext", "read_embeddings"),
        write_vectors=_import_lazily("fasttext", "write_vectors"),
        matches_export=_import_lazily("fasttext", "matches_export"),
        is_binary=True,
        unsafe_pattern=UNSAFE_IN_FIELD + "|\0",
        has_subwords=True,
    ),
}
DEFAULT_FORMAT_NAME = "text"
UNSUPPORTED_SUFFIXES = frozenset(
    [
        ".arrow",
        ".csv",
        ".feather",
        ".ftz",
        ".h5",
        ".hdf5",
        ".json",
        ".jsonl",
        ".kv",
        ".npz",
        ".pickle",
        ".pkl",
        ".pt",
        ".pth",
        ".safetensors",
        ".tar",
        ".tgz",
        ".w2v",
        ".xlsx",
        ".zip",
    ]
)
"""These promise a format that `export` does not write, so they do not select the default."""
EXPORT_FORMAT_NAMES = tuple(name for name, vector_format in VECTOR_FORMATS.items() if vector_format.write_vectors)
VECTOR_KINDS = ("input", "output", "sum", "query", "item")
"""The choices of `--vectors`, which `Selection` computes."""
OPTION_METAVARS["vectors"] = "|".join(VECTOR_KINDS)


def check_model_suffix(path: PathLike) -> None:
    """Raise `W2VError` if the name of a new model at `path` promises a vector format or compression."""
    suffixes = {".txt", ".vec", *(suffix for entry in VECTOR_FORMATS.values() for suffix in entry.suffixes)}
    uncompressed_path = strip_compression_suffix(path)
    if is_w2v_file(path):
        return
    if uncompressed_path.suffix.lower() in suffixes:
        model_path = uncompressed_path.with_suffix(".w2v")
        raise W2VError(
            f"other tools could not read {path}, because a model has w2v's own format: "
            f"name it {model_path}, then run `w2v export {path} -m {model_path}`"
        )
    if (suffix := uncompressed_path.suffix.lower()) in UNSUPPORTED_SUFFIXES - {".w2v", ".safetensors"}:
        raise W2VError(f"a model is not a {suffix} file: name it {uncompressed_path.with_suffix('.w2v')}, not {path}")
    if uncompressed_path != Path(path):
        raise W2VError(f"a model is not compressed: name it {uncompressed_path}, not {path}")
