import shutil
from pathlib import Path

import pytest
from model_factory import make_random_model

import w2v


def make_archive(archive_format, *names):
    model = make_random_model(5)
    Path("contents/nested").mkdir(parents=True)
    Path("contents/README").write_text("Vectors of 8 dimensions, version 2\n")
    for name in names:
        (model.save if name.endswith(".w2v") else model.export)(f"contents/{name}")
    return model, Path(shutil.make_archive("vectors", archive_format, "contents")).name


@pytest.mark.parametrize("archive_format", ["zip", "gztar"])
@pytest.mark.parametrize("name", ["a.vec", "nested/a.bin.gz", "a.npy", "a.tsv", "a.w2v"])
def test_only_vector_file_is_opened(archive_format, name):
    model, path = make_archive(archive_format, name)
    loaded = w2v.load(path)
    assert loaded.words == model.words and (loaded.vectors == model.vectors).all()


def test_one_of_several_members_must_be_named():
    model, path = make_archive("zip", "a.txt", "nested/b.txt")
    with pytest.raises(
        w2v.W2VError, match=r"2 vector files: name one of 'a.txt', 'nested/b.txt', as in 'vectors.zip/a"
    ):
        w2v.load(path)
    with pytest.raises(w2v.W2VError, match=r"no member 'c\.txt'"):
        w2v.load(f"{path}/c.txt")
    loaded = w2v.load(f"{path}/nested/b.txt", limit=2)
    assert loaded.words == model.words[:2]
    with pytest.raises(w2v.W2VError, match="is an input"):
        loaded.export(path, format="text", force=True)


def test_truncated_archive_is_rejected():
    _, path = make_archive("zip", "a.txt")
    Path(path).write_bytes(Path(path).read_bytes()[:-30])
    with pytest.raises(w2v.W2VError, match="truncated"):
        w2v.load(path)
