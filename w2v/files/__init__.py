"""File input and output: decompression, decoding, type detection, scratch files and atomic writes."""

import os

type PathLike = str | os.PathLike[str]
