"""The list that `Model.words` returns."""

from collections.abc import Callable
from functools import wraps
from typing import Any

MUTATING_METHODS = (
    *("append", "clear", "extend", "insert", "pop", "remove", "reverse", "sort"),
    *("__delitem__", "__iadd__", "__imul__", "__setitem__"),
)


class WordList(list[str]):
    """A list that records whether it was modified.

    A model reuses one copy of its words until then. Copying on each access would make `model.words[row]` linear.
    """

    is_modified = False


def _record_modification(method: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(method)
    def modify_list(self: WordList, *arguments: Any, **keywords: Any) -> Any:
        self.is_modified = True
        return method(self, *arguments, **keywords)

    return modify_list


for _name in MUTATING_METHODS:
    setattr(WordList, _name, _record_modification(getattr(list, _name)))
