"""Each training setting, declared once. The command line, the API, the model file and the docs derive from here."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any, NamedTuple, Self

from w2v.errors import OPTION_METAVARS, W2VError
from w2v.settings.input_traits import INPUT_TRAITS, InputTraits
from w2v.settings.losses import LOSS_SPECS, LossSpec
from w2v.settings.suggestions import suggest_option
from w2v.settings.validation import (
    COLUMN,
    COLUMNS,
    DELIMITER,
    DURATION,
    FLAG,
    LENGTH_RANGE,
    SIZE,
    TOKENIZER,
    ValueType,
    make_choice_type,
    make_float_type,
    make_int_type,
    make_string_type,
    parse_value,
)
from w2v.system import get_cpu_count
from w2v.tokenization import WORD_RULES_VERSION, apply_word_rules

MAX_VOCABULARY_SIZE = 500_000_000
TRAIN_ONLY_SETTINGS = ("freeze", "fade", "log", "checkpoint_every", "ray", "workers")
"""The settings that `tune` rejects."""
DIALECT_SETTINGS = ("delimiter", "no_header")
"""The settings that override a table's detected layout. They are stored only if set, which preserves study names."""


class SettingSpec(NamedTuple):
    """The declaration of one setting."""

    default: Any
    value_type: ValueType
    help: str
    is_adaptive: bool
    """Whether the effective default depends on the corpus; see `training.defaults`."""
    is_stored: bool
    """Whether the model file stores it. Settings that only control execution are not stored."""


def _declare_setting(
    default: Any, value_type: ValueType, help: str, *, adaptive: bool = False, stored: bool = True
) -> Any:
    return field(default=default, metadata={"spec": SettingSpec(default, value_type, help, adaptive, stored)})


def format_option(setting_name: str) -> str:
    """Return the command-line option for `setting_name`, such as `--min-count` for `min_count`."""
    return "--" + setting_name.replace("_", "-")


def format_value(value: object) -> str:
    """Return a setting's `value` in command-line syntax, or "unset" for None."""
    if isinstance(value, list | tuple):
        return ("-" if isinstance(value[0], int) else ", ").join(map(str, value))
    if isinstance(value, float):
        return str(value).removesuffix(".0")
    return "unset" if value is None else str(value)


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The settings of one training run. `from_options` validates them; the constructor does not.

    The names and order of the stored fields are part of the model format and of tuning study names.
    """

    # Model and optimization
    loss: str = _declare_setting(
        "ns",
        make_choice_type(LOSS_SPECS),
        "Loss function: by default ns (negative sampling) for text, and sampled-softmax for items.",
        adaptive=True,
    )
    arch: str = _declare_setting(
        "skipgram",
        make_choice_type(["skipgram", "cbow"]),
        "Architecture: predict the context from a word, or a word from its context.",
    )
    subwords: tuple[int, int] | None = _declare_setting(
        None, LENGTH_RANGE, "Also learn character n-grams of these lengths."
    )
    buckets: int = _declare_setting(2_000_000, make_int_type(1, 2**30), "Number of hash buckets for n-gram vectors.")
    dim: int = _declare_setting(100, make_int_type(1, 10_000), "Vector dimension.", adaptive=True)
    window: int = _declare_setting(
        5, make_int_type(1, 1000), "Maximum distance between a word and a context word.", adaptive=True
    )
    direction: str = _declare_setting(
        "both",
        make_choice_type(["both", "ahead"]),
        "Window direction; 'ahead' predicts only what follows. For text, both by default.",
        adaptive=True,
    )
    negatives: int = _declare_setting(5, make_int_type(0, 1000), "Negative (noise) samples per positive pair.")
    noise_exponent: float = _declare_setting(
        0.75, make_float_type(-2, 2), "Noise probability is proportional to the count raised to this power."
    )
    sample: float = _declare_setting(
        1e-3, make_float_type(0, 1), "Subsample words above this relative frequency; 0 keeps all.", adaptive=True
    )
    epochs: int = _declare_setting(5, make_int_type(1, 100_000), "Number of passes over the corpus.", adaptive=True)
    lr: float = _declare_setting(
        0.025,
        make_float_type(0, 100, exclusive_minimum=True),
        "Initial learning rate; it decays linearly.",
        adaptive=True,
    )
    seed: int | None = _declare_setting(
        None, make_int_type(0, 2**63 - 1), "Random seed; makes runs with the same --threads reproducible."
    )
    holdout: float = _declare_setting(
        0.0, make_float_type(0, 0.5), "Fraction of the corpus to hold out and evaluate after each epoch."
    )
    ranking: str | None = _declare_setting(
        None,
        make_choice_type(["mixed", "vectors"]),
        "Items: 'mixed', the default, ranks by vectors and counts, with weights and a direction chosen on a validation "
        "split; 'vectors' skips that work.",
    )

    # Input
    format: str = _declare_setting(
        "text",
        make_choice_type(INPUT_TRAITS),
        "Input format: text, one basket or sequence of items per line, or a table of events.",
    )
    tokenizer: str = _declare_setting(
        "words",
        TOKENIZER,
        "'words' lower-cases and strips punctuation; 'cased' keeps the case; 'space' only splits on whitespace; "
        "'regex:' takes the matches of PATTERN, and 'lower-regex:' also lower-cases them.",
    )
    encoding: str = _declare_setting(
        "utf-8", make_string_type("NAME"), "Encoding of the corpus. A byte-order mark overrides it."
    )
    encoding_errors: str = _declare_setting(
        "strict", make_choice_type(["strict", "replace"]), "Fail on undecodable bytes, or replace them."
    )
    column: str | None = _declare_setting(None, COLUMN, "Read the text from this column of CSV, JSON lines or Parquet.")
    min_count: int = _declare_setting(
        5,
        make_int_type(1, 2**62),
        "Ignore words that occur fewer than N times: by default 5 for text, and 1 for items.",
        adaptive=True,
    )
    max_vocab: int = _declare_setting(
        MAX_VOCABULARY_SIZE, make_int_type(2, MAX_VOCABULARY_SIZE), "Keep only the N most frequent words."
    )
    group: str | tuple[str, ...] | None = _declare_setting(
        None, COLUMNS, "Events: the column of user or session ids. Repeat it for a composite key."
    )
    item: str | None = _declare_setting(None, COLUMN, "Events: the column of item ids.")
    time: str | None = _declare_setting(
        None, COLUMN, "Events: the column of timestamps. Without it, each group is a basket."
    )
    weight: str | None = _declare_setting(None, COLUMN, "Events: the column of event weights.")
    gap: int | None = _declare_setting(None, DURATION, "Events: start a new sequence after a gap longer than TIME.")
    date_order: str | None = _declare_setting(
        None, make_choice_type(["dmy", "mdy"]), "Events: the field order of dates such as 01/02/2024."
    )
    delimiter: str | None = _declare_setting(
        None, DELIMITER, "Field separator of a table or of items, such as ';' or tab; by default, it is detected."
    )
    no_header: bool = _declare_setting(False, FLAG, "The table's first row is data. Columns are numbered from 1.")

    # Warm start
    freeze: bool = _declare_setting(False, FLAG, "With --init, do not update the existing words' input vectors.")
    fade: float = _declare_setting(
        1.0, make_float_type(0, 1), "With --init, multiply existing counts by X, and drop words below --min-count."
    )

    # Execution
    threads: int | None = _declare_setting(
        None, make_int_type(1, 1024), "Number of threads; by default, one per available core.", stored=False
    )
    memory: int = _declare_setting(
        1 << 30, SIZE, "Memory limit for counting and sorting; the rest spills to disk.", stored=False
    )
    scratch: str | None = _declare_setting(
        None, make_string_type("DIRECTORY"), "Directory for temporary files.", stored=False
    )
    log: str | None = _declare_setting(
        None, make_string_type("FILE"), "Append each epoch's metrics to a JSON-lines file.", stored=False
    )
    checkpoint_every: int = _declare_setting(300, DURATION, "Minimum interval between checkpoints.", stored=False)
    resume: bool = _declare_setting(False, FLAG, "Resume an interrupted run from its checkpoint.", stored=False)
    restart: bool = _declare_setting(False, FLAG, "Discard that checkpoint and train from the start.", stored=False)
    device: str = _declare_setting(
        "cpu", make_choice_type(["cpu", "cuda"]), "Train on the CPU, or on an NVIDIA GPU.", stored=False
    )
    ray: str | None = _declare_setting(None, make_string_type("ADDRESS|local"), "Train on a Ray cluster.", stored=False)
    workers: int | None = _declare_setting(
        None, make_int_type(1, 4096), "With --ray, the number of workers.", stored=False
    )

    word_rules: int = WORD_RULES_VERSION
    """The version of the `words` tokenizer. It is no option: a stored model or checkpoint supplies an older one."""
    ngram_hash: str = "fasttext"
    """A key of `NGRAM_HASHES`. Like `word_rules`, it changes only to continue an older model or checkpoint."""
    explicit_names: frozenset[str] = field(default=frozenset(), compare=False)
    """The settings that the user set, which `apply_defaults` does not override."""

    @classmethod
    def from_options(cls, **options: Any) -> Self:
        """Parse a user's `options`, where None selects the default.

        Raises `W2VError` for an unknown name, an invalid value or an incompatible combination.
        """
        values = parse_options(options)
        settings = cls(**values, explicit_names=frozenset(values))
        settings.check_compatibility()
        # A rare word is mostly a typing error, but a rare item is still a candidate.
        return settings.apply_defaults(min_count=1) if settings.input_traits.has_items else settings

    def apply_defaults(self, **defaults: Any) -> Self:
        """Return a copy that uses `defaults` for the settings that the user did not set."""
        return replace(self, **{name: value for name, value in defaults.items() if name not in self.explicit_names})

    def get_stored_values(self) -> dict[str, Any]:
        """Return the settings that a model file stores, by name, in declaration order."""
        values = {name: getattr(self, name) for name, spec in SETTING_FIELDS.items() if spec.is_stored}
        return {name: value for name, value in values.items() if value or name not in (*DIALECT_SETTINGS, "ranking")}

    @property
    def thread_count(self) -> int:
        """`--threads`, or the number of available cores."""
        return self.threads or get_cpu_count()

    @property
    def loss_spec(self) -> LossSpec:
        """The properties of `--loss`."""
        return LOSS_SPECS[self.loss]

    @property
    def effective_tokenizer(self) -> str:
        """`--tokenizer`, resolved for `word_rules`."""
        return apply_word_rules(self.tokenizer, self.word_rules)

    @property
    def input_traits(self) -> InputTraits:
        """The properties of `--format`, resolved for `--tokenizer` and the sort column."""
        traits = INPUT_TRAITS[self.format]
        if traits.tokenizer not in (None, self.effective_tokenizer):
            traits = replace(traits, tokenizer=self.effective_tokenizer)
        if traits.order_column and getattr(self, traits.order_column) is None:
            traits = replace(traits, is_ordered=False)
        return traits

    def check_compatibility(self) -> None:
        """Raise `W2VError` if settings conflict with each other, or a required one is missing."""
        if message := next(self._find_conflicts(), None):
            raise W2VError(message)

    def _find_conflicts(self) -> Iterator[str]:
        traits = self.input_traits
        if self.loss_spec.samples_noise and not self.negatives:
            yield f"--negatives 0 is invalid with --loss {self.loss}: use 1 or more, or use --loss hs"
        for format_name, other_traits in INPUT_TRAITS.items():
            foreign_names = (name for name in other_traits.option_names if name not in traits.option_names)
            if invalid_options := [format_option(name) for name in foreign_names if getattr(self, name) is not None]:
                yield f"{', '.join(invalid_options)} can only be used with --format {format_name}"
        if not all(getattr(self, name) for name in traits.required_names):
            usages = (
                f"{format_option(name)} {SETTING_FIELDS[name].value_type.metavar}" for name in traits.required_names
            )
            yield f"--format {self.format} needs {' and '.join(usages)}"
        if (self.delimiter or self.no_header) and not (self.column or traits.has_items):
            yield "--delimiter and --no-header describe a table: select its text with --column, or pass --format"
        if self.ranking and not traits.has_items:
            yield "--ranking can only be used with items: pass --format events, baskets or sequences"
        if self.gap is not None and not self.time:
            yield "--gap needs --time COLUMN"
        if self.direction == "ahead" and not traits.is_ordered:
            yield "--direction ahead needs ordered input, and a basket has no order"
        if self.resume and self.restart:
            yield "--resume and --restart are mutually exclusive"
        if self.ray and self.device != "cpu":
            yield f"--ray trains on CPUs only: omit --ray or --device {self.device}"
        if self.workers and not self.ray:
            yield "--workers needs --ray, since it counts the processes of a cluster; on one machine, use --threads"


SETTING_FIELDS: dict[str, SettingSpec] = {
    setting.name: setting.metadata["spec"] for setting in fields(Settings) if setting.metadata
}
OPTION_METAVARS.update({name: spec.value_type.metavar for name, spec in SETTING_FIELDS.items()})


def parse_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """Return the parsed values of the `options` that are not None. Raises `W2VError` for an invalid name or value."""
    return {name: _parse_setting(name, value) for name, value in options.items() if value is not None}


def _parse_setting(name: str, value: Any) -> Any:
    if name not in SETTING_FIELDS:
        hint = suggest_option(name, [*SETTING_FIELDS, "output", "init", "callback", "progress"])
        raise W2VError(f"unknown setting {name!r}: {hint or 'the settings are ' + ', '.join(SETTING_FIELDS)}")
    return parse_value(format_option(name), value, SETTING_FIELDS[name].value_type)
