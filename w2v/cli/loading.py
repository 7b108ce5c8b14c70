"""Loads a model for a command, which pays only for the matrices that it reads in full."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from w2v.api.model import Model

WORD_MATRICES = ("input", "subword_vectors")


def load_model(*matrix_names: str, is_one_shot: bool = True, path: str, **load_options: Any) -> Model:
    """Return the model at `path`, with `matrix_names` verified. `load_options` and the errors are those of `w2v.load`.

    Unless `is_one_shot`, those matrices are read into memory, so that overwriting the file cannot affect the command.
    """
    from w2v.api.model import Model
    from w2v.formats.loading import open_embeddings

    return Model(open_embeddings(path, is_mapped=is_one_shot, matrix_names=matrix_names, **load_options), path)
