import gzip
import io
import tarfile
import zipfile
from pathlib import Path

import pytest
from reference_reader import count_corpus, read_token_lists

from w2v import W2VError
from w2v.files import archives

MEMBERS = {
    "books/b.txt": b"three",
    "books/a/z.gz": gzip.compress(b"one two"),
    "books/cover.png": b"\x89PNG\r\n",
    "books/info.csv": b"a,b\n",
    "__MACOSX/books/._b.txt": b"no",
    "books/c.txt": "four é".encode("utf-16"),
}
LINES = [["one", "two"], ["three"], ["four", "é"]]
for_each_suffix = pytest.mark.parametrize("suffix", ["zip", "tar", "tar.gz", "tar.bz2", "tar.xz", "tar.zst"])


def write_archive(suffix, members=MEMBERS, stem="corpus"):
    name = f"{stem}.{suffix}"
    if suffix == "zip":
        with zipfile.ZipFile(name, "w") as archive:
            for member_name, content in members.items():
                archive.writestr(member_name, content)
    else:
        with tarfile.open(name, f"w:{suffix[4:]}") as archive:
            for member_name, content in members.items():
                info = tarfile.TarInfo(f"./{member_name}")
                info.size = len(content)
                archive.addfile(info, io.BytesIO(content))
    return name


@for_each_suffix
def test_archive_is_read_like_its_directory(suffix, caplog):
    assert read_token_lists(name := write_archive(suffix)) == LINES
    assert f"{name}/books/cover.png" in caplog.text and f"{name}/books/info.csv" in caplog.text


@for_each_suffix
def test_path_selects_a_member_or_a_directory(suffix):
    name = write_archive(suffix)
    assert read_token_lists([f"{name}/books/b.txt", f"{name}/books/a"]) == [["three"], ["one", "two"]]
    with pytest.raises(W2VError, match=r"nothing to read at 'b.txt'.*'books/b.txt'"):
        read_token_lists(f"{name}/b.txt")


@for_each_suffix
@pytest.mark.parametrize("kept_fraction", [0.1, 0.5, 0.9])
def test_truncated_archive_is_an_error(suffix, kept_fraction):
    path = Path(write_archive(suffix, {f"{index}.txt": b"word%d" % index for index in range(100)}))
    data = path.read_bytes()
    size = int(len(data) * kept_fraction)
    path.write_bytes(data[: size // 1024 * 1024 if suffix == "tar" else size])  # Between two members of a tar.
    with pytest.raises(W2VError, match=f"{path}.* is truncated or corrupt"):
        read_token_lists(path)


def test_zip_member_with_a_wrong_checksum_is_an_error():
    path = Path(write_archive("zip", {"a.txt": b"filler " * 9000 + b"word"}))
    path.write_bytes(path.read_bytes().replace(b"word", b"ward"))
    with pytest.raises(W2VError, match=r"corpus.zip/a.txt is truncated or corrupt"):
        read_token_lists(path)


def test_large_compressed_tar_is_read_in_stored_order(monkeypatch):
    monkeypatch.setattr(archives, "MAX_REORDERED_BYTES", 1)
    assert read_token_lists(write_archive("tar.gz")) == [LINES[1], LINES[0], LINES[2]]


def test_links_in_a_tar_repeat_their_target():
    with tarfile.open(write_archive("tar", {"d/a": b"one"}), "a") as archive:
        for name, link_type, target in ("d/b", tarfile.LNKTYPE, "d/a"), ("d/c", tarfile.SYMTYPE, "a"):
            info = tarfile.TarInfo(name)
            info.type, info.linkname = link_type, target
            archive.addfile(info)
    assert read_token_lists("corpus.tar") == [["one"]] * 3


def test_directory_of_archives_is_read_as_events():
    write_archive("zip", {"a.csv": b"user,item\n1,tea\n1,jam\n", "README": b"Hi"}, "a")
    write_archive("tar.gz", {"b.csv": b"user,item\n2,tea\n2,ham\n"}, "b")
    vocabulary = count_corpus(".", format="events", group="user", item="item").build_vocabulary(1, 9)
    assert (list(vocabulary.words), vocabulary.counts.tolist()) == (["tea", "ham", "jam"], [2, 1, 1])


@pytest.mark.slow
def test_parquet_member_is_read():
    parquet = pytest.importorskip("pandas").DataFrame({"text": ["one two"]}).to_parquet()
    assert read_token_lists(write_archive("zip", {"a.parquet": parquet}), column="text") == [["one", "two"]]
