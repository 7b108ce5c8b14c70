"""Reads the elements of a JSON array one at a time, so that memory does not grow with the file."""

import json
import re
from collections.abc import Iterator
from typing import Any

from w2v.errors import W2VError
from w2v.files.input import InputFile, read_decoded_chunks

_DELIMITER = re.compile(r"\s*(\S?)\s*")


def read_json_array(file: InputFile, encoding: str, errors: str) -> Iterator[Any]:
    """Yield the elements of the array in `file`, which is decoded with `encoding` and the handler `errors`.

    Raises W2VError if the file is unreadable or is not one JSON array.
    """
    chunks, decoder = read_decoded_chunks(file, encoding, errors), json.JSONDecoder()
    text, offset, element_count, is_at_end = "", 0, 0, False
    while True:
        delimiter = _DELIMITER.match(text, offset)
        assert delimiter is not None
        try:
            if delimiter[1] == "]" and element_count and is_at_end and delimiter.end() == len(text):
                return
            if delimiter[1] != ("," if element_count else "["):
                raise ValueError("expected one array")
            element, end = decoder.raw_decode(text, delimiter.end())
            if end == len(text):  # A number may continue in the next chunk.
                raise ValueError("the array is not closed")
        except (ValueError, RecursionError) as error:
            if is_at_end:
                reason = getattr(error, "msg", error)
                raise W2VError(f"{file} is not a valid JSON array after {element_count:,} elements: {reason}") from None
            parts, missing_length = [text[offset:]], len(text) - offset + 1  # Doubling keeps the retries linear.
            while missing_length > 0 and not is_at_end:
                parts.append(next(chunks, ""))
                missing_length, is_at_end = missing_length - len(parts[-1]), not parts[-1]
            text, offset = "".join(parts), 0
        else:
            offset, element_count = end, element_count + 1
            if errors == "replace" and isinstance(element, str):  # An escape may be an unpaired surrogate.
                element = element.encode("utf-16", "surrogatepass").decode("utf-16", errors)
            yield element
