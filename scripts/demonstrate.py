"""Usage: scripts/try [CORPUS]... [OPTION OF w2v train]...

Install w2v in .venv, train a model, and show the neighbours of some words. With no CORPUS it trains on the installed
Python's documentation. The model is model.w2v in the current directory, or try.w2v if that file exists.
"""

import json
import os
import runpy
import shlex
import signal
import subprocess
import sys
from pathlib import Path
from typing import Any


def run_w2v(*arguments: str, **options: Any) -> bytes:
    """Run `w2v` with `arguments`, and exit if it fails. `options` go to `subprocess.run`."""
    # A corpus may be an inherited descriptor, as with the shell's <(...).
    result = subprocess.run([Path(sys.executable).with_name("w2v"), *arguments], close_fds=False, **options)
    if result.returncode:
        sys.exit(result.returncode)
    return result.stdout


def main(arguments: list[str]) -> None:
    if arguments[:1] in (["-h"], ["--help"]):
        print(__doc__, end="")
        return
    model_path = "try.w2v" if Path("model.w2v").exists() else "model.w2v"
    if not arguments or arguments[0].startswith("--"):
        script = runpy.run_path(str(Path(__file__).parents[1] / "corpora/python_docs.py"))
        run_w2v("train", "-", *arguments, "-o", model_path, input="\n".join(script["extract_paragraphs"]()).encode())
        words = ["file", "integer", "socket"]
    else:
        run_w2v("train", *arguments, "-o", model_path)
        entries = json.loads(run_w2v("vocab", "-n", "300", "--json", "-m", model_path, stdout=subprocess.PIPE))
        words = [entry["word"] for entry in entries[-3:]]  # Skip the most frequent words.
    run_w2v("similar", "-n", "5", "-m", model_path, input="\n".join(words).encode())
    activation_path = Path(sys.executable).with_name("activate")
    activation = f'"{activation_path}"' if os.name == "nt" else f". {shlex.quote(str(activation_path))}"
    print(f"\nNext steps:\n  {activation}\n  w2v similar WORD -m {model_path}", file=sys.stderr)


if __name__ == "__main__":
    signal.signal(signal.SIGINT, lambda *_: None)  # w2v also gets Ctrl-C, and needs time to save a checkpoint.
    main(sys.argv[1:])
