"""The benchmark cases."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

STANDARD_SETTINGS = {
    "loss": "ns",
    "arch": "skipgram",
    "dim": 100,
    "window": 5,
    "negatives": 5,
    "noise_exponent": 0.75,
    "sample": 1e-3,
    "lr": 0.025,
    "min_count": 5,
    "epochs": 5,
    "threads": 2,
    "tokenizer": "space",
}
QUICK_SETTINGS = {"window": 4, "negatives": 3, "sample": 2.5e-5, "lr": 0.028, "epochs": 5}
"""The settings that reach the quality of gensim's standard run in the least time."""

AVX2_ENVIRONMENT = {
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "+avx,+avx2,+bmi,+bmi2,+f16c,+fma,+lzcnt,+popcnt,+sse4.2",
    "OPENBLAS_CORETYPE": "Haswell",
}


@dataclass(frozen=True)
class Case:
    """One timed task, with its input and settings."""

    name: str
    task: str = "train"
    input: str = "text"
    scale: float = 1.0
    """The input size, relative to the corpus. Above 1, the text is repeated."""
    settings: dict[str, Any] = field(default_factory=dict)
    """Overrides of the standard settings, for every tool."""
    w2v_overrides: dict[str, Any] = field(default_factory=dict)
    """Further overrides for w2v only. None selects a setting's default."""
    file_format: str | None = None
    """The file format that w2v reads. The peers read plain text."""
    peers: tuple[str, ...] = ("gensim", "pWord2Vec")
    repeat_count: int = 3
    uses_api: bool = False
    has_cold_cache: bool = False
    """Whether the compile cache starts empty."""
    environment: dict[str, str] = field(default_factory=dict)
    note: str = ""

    @property
    def shared_settings(self) -> dict[str, Any]:
        """The settings that every tool receives."""
        return (STANDARD_SETTINGS if self.task == "train" else {}) | self.settings

    @property
    def w2v_settings(self) -> dict[str, Any]:
        """The shared settings with `w2v_overrides` applied. An override of None restores the default."""
        return {name: value for name, value in (self.shared_settings | self.w2v_overrides).items() if value is not None}

    @property
    def is_scored(self) -> bool:
        """Whether the quality benchmarks apply to the input."""
        return self.input not in ("korean", "40 words", "3M words")

    def apply_overrides(self, scale: float, settings: dict[str, str]) -> Self:
        """Return this case with its input size multiplied by `scale`, and with `settings` from the command line.

        Each value is converted to the type of the one that it replaces, so that equal workloads compare equal.
        """
        converted = {name: type(self.shared_settings.get(name, ""))(value) for name, value in settings.items()}
        return replace(self, scale=self.scale * scale, settings=self.settings | converted)


def make_one_epoch_case(name: str, settings: dict[str, Any] | None = None, **fields: Any) -> Case:
    """Return the case `name` with one epoch, further `settings`, and other `fields` of `Case`."""
    return Case(name, settings={"epochs": 1} | (settings or {}), **fields)


GENSIM_ONLY, SUBWORD_PEERS = ("gensim",), ("gensim", "fastText")
SPACE_SETTINGS = {"tokenizer": "space", "threads": 2}
FIXED_ITEM_SETTINGS = {"ranking": "vectors"}  # The work that the peers do: no counting and no automatic choice.
EVENT_SETTINGS = {"format": "events", "group": "user", "item": "item", "time": "time"}
NO_MIN_COUNT = {"min_count": 1}

CASES = [
    Case("standard"),
    Case("standard-nce", w2v_overrides={"loss": "nce"}),
    Case("standard-seeded", w2v_overrides={"seed": 1}),
    Case("standard-api", uses_api=True, note="through `w2v.train`"),
    Case("standard-defaults", w2v_overrides=dict.fromkeys(STANDARD_SETTINGS.keys() - {"threads"})),
    Case("standard-quick", w2v_overrides=QUICK_SETTINGS),
    Case("cbow", settings={"arch": "cbow"}, peers=GENSIM_ONLY),
    Case("hs", settings={"loss": "hs", "negatives": 0}, peers=GENSIM_ONLY),
    Case("subwords", settings={"subwords": "3-6", "buckets": 2_000_000, "lr": 0.05}, scale=0.25, peers=SUBWORD_PEERS),
    make_one_epoch_case("one-epoch"),
    make_one_epoch_case("sampled-softmax", w2v_overrides={"loss": "sampled-softmax"}),
    make_one_epoch_case("gzip", file_format="gzip", note="the peers read plain text"),
    make_one_epoch_case(
        "json-lines", file_format="jsonl", w2v_overrides={"column": "text"}, note="the peers read plain text"
    ),
    make_one_epoch_case("ray", w2v_overrides={"ray": "local"}, repeat_count=1, note="memory of the largest process"),
    make_one_epoch_case(
        "baskets",
        input="lines of 6",
        scale=0.25,
        file_format="baskets",
        w2v_overrides={"format": "baskets"} | FIXED_ITEM_SETTINGS,
        note="the peers read plain text",
    ),
    make_one_epoch_case(
        "events",
        scale=0.25,
        file_format="events",
        w2v_overrides=EVENT_SETTINGS | FIXED_ITEM_SETTINGS,
        note="the peers read plain text",
    ),
    Case("dim-32", settings={"dim": 32}),
    make_one_epoch_case("dim-300", {"dim": 300}),
    make_one_epoch_case("dim-1000", {"dim": 1000}, scale=0.25),
    Case("window-1", settings={"window": 1}),
    make_one_epoch_case("window-25", {"window": 25}, scale=0.25),
    Case("negatives-1", settings={"negatives": 1}),
    make_one_epoch_case("negatives-25", {"negatives": 25}, scale=0.25),
    Case("short-lines", input="lines of 3"),
    make_one_epoch_case(
        "endless-line", input="one line", peers=("pWord2Vec",), note="gensim's `corpus_file` cannot train on it"
    ),
    Case("100-kb", scale=0.001),
    make_one_epoch_case("1-gb", scale=10, peers=(), repeat_count=1),
    Case("korean", input="korean"),
    make_one_epoch_case("threads-1", {"threads": 1}),
    make_one_epoch_case("threads-8", {"threads": 8}),
    make_one_epoch_case("vocabulary-40", input="40 words"),
    make_one_epoch_case("vocabulary-40-threads-1", {"threads": 1}, input="40 words", peers=()),
    make_one_epoch_case("vocabulary-40-threads-8", {"threads": 8}, input="40 words", peers=()),
    make_one_epoch_case("vocabulary-3m", NO_MIN_COUNT, input="3M words"),
    make_one_epoch_case(
        "vocabulary-3m-threads-1", NO_MIN_COUNT | {"threads": 1}, input="3M words", peers=(), repeat_count=1
    ),
    make_one_epoch_case(
        "vocabulary-3m-threads-8", NO_MIN_COUNT | {"threads": 8}, input="3M words", peers=(), repeat_count=1
    ),
    make_one_epoch_case("avx2", environment=AVX2_ENVIRONMENT, note="numba and OpenBLAS are limited to AVX2"),
    Case("first-run", scale=0.001, has_cold_cache=True, peers=(), repeat_count=1, note="with an empty compile cache"),
    Case("reading", "read", settings=SPACE_SETTINGS, peers=(), note="timed once the kernels are loaded"),
    Case("reading-prose", "read", "prose", settings={"threads": 2}, peers=(), note="timed once the kernels are loaded"),
    Case(
        "phrases",
        "phrases",
        settings={"min_count": 5, "threshold": 10.0},
        w2v_overrides=SPACE_SETTINGS,
        peers=GENSIM_ONLY,
    ),
    Case("similar", "similar", "model", peers=GENSIM_ONLY),
    Case("export-text", "export", "model", peers=GENSIM_ONLY, repeat_count=1),
    Case("open-text", "similar", "model as text", peers=GENSIM_ONLY, repeat_count=1),
    Case("eval", "eval", "model", settings={"among": 30_000}, peers=GENSIM_ONLY),
]
