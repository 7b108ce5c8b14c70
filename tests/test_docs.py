"""The docs' examples run, their links resolve, and the command reference matches `--help`.

A page's `sh` and `python` code blocks run in order, in a copy of `example_directory`. Other code blocks do not run.
"""

import os
import re
import runpy
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import w2v

REPOSITORY_ROOT = Path(__file__).parent.parent
PAGES = sorted(page for pattern in ("*.md", "docs/*.md", "corpora/*.md") for page in REPOSITORY_ROOT.glob(pattern))
CODE_BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
NEEDS_CHECKOUT = re.compile(r"\bscripts/|\bpip install\b|\bgit clone\b")
MISSING_EXTRA = re.compile(r"this needs \w+: install w2v's '\w+' extra")


def get_page_name(page):
    return str(page.relative_to(REPOSITORY_ROOT))


def find_runnable_blocks(page):
    if page.name != "README.md" and page.parent.name != "docs":
        return []
    return [
        (language, code)
        for language, code in CODE_BLOCK.findall(page.read_text("utf-8"))
        if language in ("sh", "python") and not NEEDS_CHECKOUT.search(code)
    ]


@pytest.fixture(scope="module")
def example_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("examples")
    paragraphs = runpy.run_path(str(REPOSITORY_ROOT / "corpora" / "python_docs.py"))["extract_paragraphs"]()
    movie_ids, rng = range(1, 41), np.random.default_rng(0)
    histories = [rng.choice(movie_ids, 12, replace=False) for _ in range(60)]
    ratings = [
        f"{user_id},{movie_id},4.0,{rng.integers(9e8, 1e9)}"
        for user_id, history in enumerate(histories)
        for movie_id in history
    ]
    lines_by_file = {
        "corpus.txt": paragraphs,
        "movies.csv": ["movieId,title,genres", *(f"{number},The Film {number} (1999),Drama" for number in movie_ids)],
        "ratings.csv": ["userId,movieId,rating,timestamp", *ratings],
        "baskets.csv": [",".join(f"item {item}" for item in history[:5]) for history in histories],
    }
    for name, lines in lines_by_file.items():
        (directory / name).write_text("\n".join([*lines, ""]), "utf-8")
    w2v.train(directory / "corpus.txt", directory / "model.w2v", epochs=2)
    return directory


@pytest.fixture
def w2v_on_path(tmp_path_factory, monkeypatch):
    bin_directory = tmp_path_factory.mktemp("bin")
    for name, arguments in {"w2v": "-m w2v", "python": ""}.items():
        (bin_directory / name).write_text(f'#!/bin/sh\nexec {shlex.quote(sys.executable)} {arguments} "$@"\n')
        (bin_directory / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(bin_directory), prepend=os.pathsep)


def skip_if_extra_is_missing(message):
    if match := MISSING_EXTRA.search(message):
        pytest.skip(match[0])


def run_shell(code):
    result = subprocess.run(["sh", "-ec", code], stdin=subprocess.DEVNULL, capture_output=True)
    stderr = result.stderr.decode()
    skip_if_extra_is_missing(stderr)
    # A pipeline's exit code is that of its last command, so standard error is checked too.
    assert not result.returncode and not re.search("^(Error:|Traceback)", stderr, re.MULTILINE), code + stderr


def run_python(code, namespace):
    try:
        exec(code, namespace)
    except ModuleNotFoundError as error:
        if error.name in ("faiss", "pandas", "polars", "pyarrow", "ray", "sklearn"):
            pytest.skip(f"this page needs {error.name}")
        raise
    except w2v.W2VError as error:
        skip_if_extra_is_missing(str(error))
        raise


def run_with_torch(code):
    if not (interpreter := os.environ.get("W2V_TORCH_PYTHON")):
        pytest.skip("set W2V_TORCH_PYTHON to an interpreter that has PyTorch and w2v's dependencies")
    result = subprocess.run([interpreter, "-c", code], capture_output=True, encoding="utf-8")
    assert not result.returncode, result.stderr


@pytest.mark.posix
@pytest.mark.slow
@pytest.mark.parametrize("page", list(filter(find_runnable_blocks, PAGES)), ids=get_page_name)
def test_examples_run(page, example_directory, w2v_on_path):
    shutil.copytree(example_directory, ".", dirs_exist_ok=True)
    namespace = {}
    for language, code in find_runnable_blocks(page):
        if language == "sh":
            run_shell(code)
        elif code.startswith("import torch"):
            run_with_torch(code)
        else:
            run_python(code, namespace)


def read_prose(page):
    return CODE_BLOCK.sub("", page.read_text("utf-8"))


def find_anchors(page):
    headings = re.findall(r"^#+ (.*)", read_prose(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=get_page_name)
def test_relative_links_resolve(page):
    for link in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", read_prose(page)):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        assert not anchor or anchor in find_anchors(target), link


def test_command_reference_matches_help():
    script = runpy.run_path(str(REPOSITORY_ROOT / "scripts" / "write_reference.py"))
    expected = script["render_reference"]()
    assert script["PAGE_PATH"].read_text("utf-8") == expected, "run python scripts/write_reference.py"
