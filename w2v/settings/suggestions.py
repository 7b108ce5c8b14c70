"""Suggests the setting that a user meant by another tool's option or a misspelled name."""

from collections.abc import Collection

# By parameter: its names in gensim, fastText and the C tool, in lower case without separators, and what to type.
_EQUIVALENTS = {
    "dim": ("vectorsize size", "--dim"),
    "arch": ("sg cbow skipgram", "--arch skipgram or --arch cbow"),
    "loss": ("hs", "--loss hs or --loss ns"),
    "negatives": ("negative neg", "--negatives"),
    "noise_exponent": ("nsexponent", "--noise-exponent"),
    "lr": ("alpha learningrate", "--lr"),
    "window": ("ws windowsize", "--window"),
    "sample": ("t", "--sample"),
    "epochs": ("iter epoch", "--epochs"),
    "threads": ("thread njobs", "--threads"),
    "max_vocab": ("maxfinalvocab maxvocabsize", "--max-vocab"),
    "subwords": ("minn maxn", "--subwords MIN-MAX"),
    "buckets": ("bucket", "--buckets"),
    "init": ("pretrainedvectors", "--init"),
    "log": ("computeloss", "--log"),
    "callback": ("callbacks", "--callback"),
    "n": ("topn", "-n"),
    "among": ("restrictvocab", "--among"),
    "minus": ("negative", "--minus"),
}
# Options that need no equivalent, and why.
_UNNEEDED = {
    "minalpha": "the learning rate always decays to a ten-thousandth of --lr",
    "cbowmean": "CBOW always uses the mean",
    "batchwords": "the job size is automatic",
    "sortedvocab": "the vocabulary is always sorted by count",
    "shrinkwindows": "nearer words always have more weight",
    "binary": "`w2v export` writes vector files",
}


def suggest_option(name: str, valid_names: Collection[str]) -> str | None:
    """Return a hint for the unknown option `name`, or None. `valid_names` are in Python's syntax, as `min_count`."""
    from difflib import get_close_matches

    key = name.lower().replace("_", "").replace("-", "")
    for setting_name, (aliases, equivalent) in _EQUIVALENTS.items():
        if setting_name in valid_names and key in aliases.split():
            return f"use {equivalent}"
    if key in _UNNEEDED and "lr" in valid_names:
        return f"omit it, since {_UNNEEDED[key]}"
    matches = get_close_matches(name.lower().strip("-").replace("-", "_"), valid_names, n=1, cutoff=0.75)
    return f"did you mean --{matches[0].replace('_', '-')}?" if matches else None
