"""The input formats. The choices of `--format` derive from this table, and other modules branch on its fields."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class InputTraits:
    """The properties of an input format. `Settings.input_traits` resolves them for one run's options."""

    tokenizer: str | None
    """The tokenizer's name, or None if tokens are exact item names."""
    is_ordered: bool
    """Whether the order of tokens within a line is significant."""
    unit_name: str
    """What messages call one token."""
    option_names: tuple[str, ...] = ()
    """The format-specific settings that this format accepts."""
    required_names: tuple[str, ...] = ()
    """The subset of `option_names` that the user must set."""
    order_column: str | None = None
    """The setting that names the sort column. If the user leaves it unset, the input is unordered."""

    @property
    def has_items(self) -> bool:
        """Whether tokens are exact item names, to which no tokenizer applies."""
        return self.tokenizer is None


INPUT_TRAITS = {
    "text": InputTraits(tokenizer="words", is_ordered=True, unit_name="word", option_names=("column", "subwords")),
    "baskets": InputTraits(tokenizer=None, is_ordered=False, unit_name="item"),
    "sequences": InputTraits(tokenizer=None, is_ordered=True, unit_name="item"),
    "events": InputTraits(
        tokenizer=None,
        is_ordered=True,
        unit_name="item",
        option_names=("group", "item", "time", "weight", "gap", "date_order"),
        required_names=("group", "item"),
        order_column="time",
    ),
}
