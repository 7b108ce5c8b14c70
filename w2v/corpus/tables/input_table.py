"""The interface to a table of text values, whatever its file format."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from w2v.errors import W2VError
from w2v.files.delimited import normalize_column_name
from w2v.files.input import InputFile

if TYPE_CHECKING:
    from w2v.corpus.tables.row_batch import RowBatch

type TableInput = InputFile | Any
"""A file, or an in-memory table that implements the Arrow stream protocol."""


@dataclass
class InputTable(ABC):
    """A table that can be read once. Its methods raise W2VError if it is malformed."""

    display_name: str
    column_names: list[str]
    partition_values: dict[str, str] = field(default_factory=dict, kw_only=True)
    """Constant columns, from directories named `key=value`. Their indices follow those of `column_names`."""

    def get_column_index(self, name: str) -> int:
        """Return the index of the column with this `name`, preferably in the same case, or else this number from 1."""
        names = [*self.column_names, *self.partition_values]
        for normalize in (str, normalize_column_name):
            indices = [index for index, other in enumerate(names) if normalize(other) == normalize(name)]
            if len(indices) > 1 and indices[1] < len(self.column_names):
                raise W2VError(f"{self.display_name} has {len(indices)} columns named {name!r}: rename all but one")
            if indices:
                return indices[0]
        if name.isdecimal() and 1 <= int(name) <= len(self.column_names):
            return int(name) - 1
        available = ", ".join(repr(other[:40]) for other in names[:50])
        hint = self._get_missing_column_hint()
        raise W2VError(f"{self.display_name} has no column {name!r}: its columns are {available}{hint}")

    def _get_missing_column_hint(self) -> str:
        return ""

    def is_list_column(self, index: int) -> bool:
        """Return whether the column at `index` holds lists."""
        return False

    def iter_batches(self, indices: Sequence[int]) -> Iterator[RowBatch]:
        """Yield the columns at `indices`, in row order, where a missing value is empty.

        A list column must be read alone. It gives a row for each non-empty element, and an empty row after each list.
        """
        width, partition_values = len(self.column_names), list(self.partition_values.values())
        stored_indices = [index for index in indices if index < width] or [0]
        for batch in self._iter_stored_batches(stored_indices):
            offsets = dict(zip(stored_indices, batch.selection, strict=True))
            yield batch._replace(
                selection=[offsets[index] if index < width else partition_values[index - width] for index in indices]
            )

    @abstractmethod
    def _iter_stored_batches(self, indices: Sequence[int]) -> Iterator[RowBatch]: ...

    @abstractmethod
    def iter_rows(self, indices: Sequence[int]) -> Iterator[Sequence[str | None]]:
        """Yield each row's values at `indices` of `column_names`. Unlike `iter_batches`, this does not load numba."""
