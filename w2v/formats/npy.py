"""NumPy's .npy format. The words go to a separate vocabulary file."""

from tokenize import TokenError
from typing import IO

import numpy as np

from w2v.errors import W2VError
from w2v.files.input import InputFile
from w2v.formats.mapping import MappedFile
from w2v.formats.registry import ReadOptions
from w2v.formats.row_blocks import BLOCK_VALUE_COUNT, assemble_embeddings
from w2v.formats.selection import Selection
from w2v.formats.word_lists import make_row_count_error, read_word_list
from w2v.model.embeddings import Embeddings


def read_embeddings(file: InputFile, options: ReadOptions) -> Embeddings:
    """Read the matrix `file` and its vocabulary file. Raises `W2VError` if either is invalid, or they do not match."""
    buffer = MappedFile(file).buffer
    try:
        is_version_1 = np.lib.format.read_magic(buffer) == (1, 0)
        read_header = np.lib.format.read_array_header_1_0 if is_version_1 else np.lib.format.read_array_header_2_0
        shape, is_column_major, dtype = read_header(buffer)
        if len(shape) != 2 or dtype.kind != "f" or not shape[1]:
            raise W2VError(f"{file} must be a matrix of floats, not an array of {dtype} with shape {shape}")
        matrix = np.ndarray(shape, dtype, buffer, buffer.tell(), order="F" if is_column_major else "C")
    except (ValueError, TypeError, SyntaxError, TokenError) as error:
        raise W2VError(f"{file} is a truncated or corrupt .npy file: get a complete copy") from error
    words, counts = read_word_list(file, "npy", options)
    if len(words) != len(matrix):
        raise make_row_count_error(file, "npy", len(words))
    block_length = BLOCK_VALUE_COUNT // shape[1] + 1
    spans = (slice(start, start + block_length) for start in range(0, len(words), block_length))
    blocks = ((words[span], np.ascontiguousarray(matrix[span], np.float32)) for span in spans)
    return assemble_embeddings(file, blocks, None, options, counts)


def write_vectors(file: IO[bytes], selection: Selection) -> None:
    """Write `selection` to `file` as one float32 matrix."""
    np.lib.format.write_array_header_1_0(file, {"descr": "<f4", "fortran_order": False, "shape": selection.shape})
    selection.write_blocks(file, lambda span: selection.compute_block(span).tobytes())
