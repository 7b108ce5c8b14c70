"""The loss functions. The choices of `--loss` derive from this table, and other modules branch on its fields."""

from dataclasses import dataclass
from typing import Literal

type Gradient = Literal["logistic", "sampled_softmax", "softmax"]
type Outputs = Literal["sampled", "all", "tree"]


@dataclass(frozen=True)
class LossSpec:
    """The properties that distinguish one loss function from another."""

    gradient: Gradient
    """The kernel that converts scores to gradients."""
    outputs: Outputs
    """The output rows scored in a step: targets and sampled noise, the whole vocabulary, or Huffman tree nodes."""
    subtracts_log_q: bool
    """Whether scores are corrected for the noise distribution Q. Without the correction, a loss that samples noise
    learns log P(y|x) - log Q(y)."""

    @property
    def samples_noise(self) -> bool:
        """Whether `--negatives` and `--noise-exponent` apply."""
        return self.outputs == "sampled"


LOSS_SPECS = {
    "ns": LossSpec("logistic", "sampled", subtracts_log_q=False),
    "nce": LossSpec("logistic", "sampled", subtracts_log_q=True),
    "sampled-softmax": LossSpec("sampled_softmax", "sampled", subtracts_log_q=True),
    "softmax": LossSpec("softmax", "all", subtracts_log_q=False),
    "hs": LossSpec("logistic", "tree", subtracts_log_q=False),
}
