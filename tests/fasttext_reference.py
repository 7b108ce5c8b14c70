"""fastText's n-grams and model file in scalar Python, as an independent reference."""

import re
import struct

import numpy as np


def hash_word(word, lengths, bucket_count):
    """Return the bucket of each n-gram of the bytes `word`."""
    characters = [] if word == b"</s>" else re.findall(rb"(?s).[\x80-\xbf]*", b"<%s>" % word)
    buckets = []
    for start in range(len(characters)):
        for end in range(start + max(1, lengths[0]), min(start + lengths[1], len(characters)) + 1):
            if end - start > 1 or 0 < start < len(characters) - 1:
                value = 2166136261
                for byte in b"".join(characters[start:end]):
                    value = (value ^ (byte if byte < 128 else byte - 256)) * 16777619 % 2**32
                buckets.append(value % bucket_count)
    return buckets


class FastTextModel:
    """Random rows for the bytes `words` and for `bucket_count` buckets."""

    def __init__(self, words, lengths=(3, 5), bucket_count=97, dim=6):
        self.words, self.lengths, self.bucket_count = words, lengths, bucket_count
        self.matrix = np.random.default_rng(0).standard_normal((len(words) + bucket_count, dim), np.float32)

    def get_vector(self, word):
        """Return the vector of the bytes `word`."""
        rows = [len(self.words) + bucket for bucket in hash_word(word, self.lengths, self.bucket_count)]
        return self.matrix[rows + ([self.words.index(word)] if word in self.words else [])].mean(0, np.float64)

    def encode(self, version=12, model=2, is_quantized=False, labels=()):
        """Return the model file. `version` is None for the format without a signature."""
        word_count, dim = len(self.words), self.matrix.shape[1]
        parts = [
            struct.pack("<2i", 793712314, version) if version else b"",
            struct.pack("<12id", dim, 5, 5, 5, 5, 1, 2, model, self.bucket_count, *self.lengths, 100, 1e-4),
            struct.pack("<3iq", word_count + len(labels), word_count, len(labels), 1000),
            struct.pack("<q", -1) if version else b"",
            *(
                word + struct.pack("<xqb", 256 - row, row >= word_count)
                for row, word in enumerate([*self.words, *labels])
            ),
        ]
        for matrix in (self.matrix, self.matrix[:word_count]):
            parts += [bytes([is_quantized] if version else []), struct.pack("<2q", *matrix.shape), matrix.tobytes()]
        return b"".join(parts)
