"""Names a pickle, such as a gensim model. It is never loaded, because loading one can run any code."""

import json
import re
from typing import NoReturn

from w2v import system
from w2v.errors import W2VError
from w2v.files.content_types import read_header
from w2v.files.input import InputFile
from w2v.formats.registry import ReadOptions

# A module name, the opcodes between two names, and a class name.
_GENSIM_CLASS = re.compile(rb"gensim\.[\w.]+(?:\n|\x94\x8c.)(\w+)", re.DOTALL)
_SAVE_VECTORS = "save_word2vec_format({output}, binary=True)"
_CONVERSIONS = {
    "Word2Vec": "g.Word2Vec.load({path}).wv." + _SAVE_VECTORS,
    "Doc2Vec": "g.Doc2Vec.load({path}).wv." + _SAVE_VECTORS,
    "FastText": "g.fasttext.save_facebook_model(g.FastText.load({path}), {output})",
    "KeyedVectors": "g.KeyedVectors.load({path})." + _SAVE_VECTORS,
}
"""By the suffix of the class name."""


def matches_header(leading_bytes: bytes) -> bool:
    """Return whether `leading_bytes` starts a pickle of protocol 2 or later."""
    return bool(re.match(rb"\x80[\x02-\x05]", leading_bytes))


def raise_pickle_error(file: InputFile, options: ReadOptions) -> NoReturn:
    """Raise the `W2VError` that names the class in `file` and, for gensim's vectors, the command that converts them."""
    match = _GENSIM_CLASS.search(read_header(file))
    class_name = match[1].decode() if match else ""
    kind = f"a gensim {class_name} pickle" if match else "a Python pickle"
    message = f"{file} is {kind}, which w2v never loads because a pickle can run code"
    if not (conversion := next((code for name, code in _CONVERSIONS.items() if class_name.endswith(name)), None)):
        raise W2VError(f"{message}: give a file of word vectors")
    path, output = (json.dumps(f"{file}{suffix}", ensure_ascii=False) for suffix in ("", ".bin"))
    code = "import gensim.models as g; " + conversion.format(path=path, output=output)
    raise W2VError(f"{message}: convert it with gensim, by `{system.join_command(['python', '-c', code])}`")
