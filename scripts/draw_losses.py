"""Measure the losses, and draw the picture and print the tables of docs/losses.md.

    python scripts/draw_losses.py [CORPUS]

CORPUS is words and spaces, of which the first --megabytes are used; the full softmax takes about a minute on them.
The metrics are written to docs/losses.json. With no CORPUS they are read from there, and nothing is trained.
"""

import argparse
import json
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

import matplotlib.style
import numpy as np
from benchmarking.markdown import format_table
from matplotlib.axes import Axes
from matplotlib.figure import Figure

import w2v
from w2v.corpus.preparation import prepare_corpus
from w2v.corpus.source import resolve_source
from w2v.evaluation.heldout_loss import HeldOutPairs
from w2v.evaluation.plots import STYLE
from w2v.settings import Settings

REPOSITORY_ROOT = Path(__file__).resolve().parent.parent
sys.path.append(str(REPOSITORY_ROOT / "tests"))
from markov_chain import MarkovChain  # noqa: E402

type Metrics = dict[str, Any]

LOSS_COLORS = {"ns": "#D55E00", "nce": "#0072B2", "sampled-softmax": "#009E73", "hs": "#CC79A7", "softmax": "#222222"}
NOISE_EXPONENTS = (0, 0.25, 0.5, 0.75, 1)
CHAIN_TOKEN_COUNT = 2_000_000
CHAIN_SETTINGS = {
    "window": 1,
    "sample": 0,
    "dim": 32,
    "epochs": 5,
    "lr": 0.025,
    "negatives": 5,
    "seed": 1,
    "threads": 2,
}
TEXT_SETTINGS = {
    **{"dim": 100, "window": 5, "negatives": 5, "sample": 1e-3, "lr": 0.025, "epochs": 5},
    **{"tokenizer": "space", "max_vocab": 5000, "min_count": 1, "holdout": 0.1, "threads": 2},
}


def measure_chain() -> Metrics:
    """Return each loss's error against the true probabilities of a Markov chain."""
    chain = MarkovChain()
    lines = chain.generate_text(CHAIN_TOKEN_COUNT).splitlines()

    def measure_errors(loss: str, **options: Any) -> Metrics:
        model = w2v.train(iter(lines), loss=loss, **CHAIN_SETTINGS | options)
        result = {"predict": chain.compute_rms_error(chain.compute_log_probabilities(model))}
        if "noise_exponent" in options:
            scores, log_noise = chain.compute_scores(model), chain.compute_log_expected_noise(options["noise_exponent"])
            sums = np.exp(scores).sum(1)
            result |= {
                "raw": chain.compute_rms_error(scores),
                "with_noise": chain.compute_rms_error(scores, offset=log_noise),
            }
            result["sums"] = [float(sums.min()), float(sums.max())]
        if "sample" in options:
            as_trained = w2v.Model(replace(model.embeddings, log_kept=None))
            result["as_trained"] = chain.compute_rms_error(chain.compute_log_probabilities(as_trained))
        return result

    sampled_losses = ("ns", "nce", "sampled-softmax")
    return {
        "by_noise": {
            loss: [measure_errors(loss, noise_exponent=exponent) for exponent in NOISE_EXPONENTS]
            for loss in sampled_losses
        },
        "without_noise": {loss: measure_errors(loss) for loss in ("hs", "softmax")},
        "by_sample": {str(sample): measure_errors("nce", sample=sample) for sample in (0, 1e-2, 1e-3)},
    }


def measure_text(lines: list[str]) -> Metrics:
    """Return the held-out loss on `lines`, by loss and by subsampling threshold."""
    corpus = prepare_corpus(resolve_source(iter(lines)), Settings.from_options(**TEXT_SETTINGS))
    evaluate = HeldOutPairs.from_stream(corpus.holdout_stream, len(corpus.vocabulary)).compute_metrics

    def measure_epochs(loss: str) -> list[Metrics]:
        w2v.train(iter(lines), loss=loss, **TEXT_SETTINGS | {"epochs": 1, "max_vocab": 10})  # Exclude compilation.
        history: list[Metrics] = []
        w2v.train(iter(lines), loss=loss, callback=history.append, **TEXT_SETTINGS)
        return history

    def measure_correction(sample: float) -> Metrics:
        trained = w2v.train(iter(lines), loss="nce", **TEXT_SETTINGS | {"sample": sample}).embeddings
        as_trained = replace(trained, log_kept=None)
        return {"predict": evaluate(trained)["heldout_loss"], "as_trained": evaluate(as_trained)["heldout_loss"]}

    return {
        "by_loss": {loss: measure_epochs(loss) for loss in LOSS_COLORS},
        "by_sample": {str(sample): measure_correction(sample) for sample in (0, 1e-2, 1e-3, 1e-4)},
    }


def draw_errors(axes: Axes, by_noise: Metrics) -> None:
    """Plot the errors in `by_noise` against the noise exponent, on `axes`."""
    for label, loss, key, style in (
        ("ns, raw score", "ns", "raw", "o-"),
        ("ns, with log Q added back", "ns", "with_noise", "o--"),
        ("nce, raw score", "nce", "raw", "o-"),
    ):
        errors = [result[key] for result in by_noise[loss]]
        axes.plot(NOISE_EXPONENTS, errors, style, color=LOSS_COLORS[loss], label=label, markersize=4)
    axes.set(
        xlabel="noise exponent", ylabel="error against the true log P(y|x), nats", yscale="log", xticks=NOISE_EXPONENTS
    )
    axes.set(title="NCE learns probabilities, whatever the noise", ylim=(0.01, 4))
    axes.yaxis.set_major_formatter("{x:g}")
    axes.legend(frameon=False, loc="center")


def draw_curves(axes: Axes, by_loss: Metrics) -> None:
    """Plot the held-out losses in `by_loss` against training time, on `axes`."""
    for loss, epochs in by_loss.items():
        seconds, losses = ([epoch[key] for epoch in epochs] for key in ("seconds", "heldout_loss"))
        axes.plot(seconds, losses, "o-", color=LOSS_COLORS[loss], label=loss, markersize=4)
    axes.axhline(by_loss["nce"][-1]["unigram_loss"], color="grey", linestyle=":", label="word counts alone")
    axes.set(xlabel="seconds of training; a point for each epoch", ylabel="held-out loss, nats a pair", xscale="log")
    axes.set(title="Held-out loss against time")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.legend(frameon=False, loc="lower center", bbox_to_anchor=(0.54, 0.3))


def draw_figure(metrics: Metrics, path: Path) -> None:
    """Save both plots of `metrics` to `path`."""
    with matplotlib.style.context(["default", STYLE]):
        figure = Figure((10.5, 4), layout="constrained")
        left, right = figure.subplots(1, 2, width_ratios=(1, 1.1))
        draw_errors(left, metrics["chain"]["by_noise"])
        draw_curves(right, metrics["text"]["by_loss"])
        figure.savefig(path, dpi=120, metadata={"Software": None})


def format_chain_table(chain: Metrics) -> str:
    """Return the table of the Markov chain metrics in `chain`."""
    exponent_indices = [NOISE_EXPONENTS.index(exponent) for exponent in (0, 0.75, 1)]

    def make_row(title: str, loss: str, key: str) -> list[str]:
        values = (np.atleast_1d(chain["by_noise"][loss][index][key]) for index in exponent_indices)
        return [title, *(" to ".join(f"{value:.3f}" for value in cell) for cell in values)]

    rows = [
        make_row("`nce` scores against log P(y|x)", "nce", "raw"),
        make_row("Their exponentials summed over y, minimum to maximum", "nce", "sums"),
        make_row("`ns` scores against log P(y|x) − log Q(y)", "ns", "with_noise"),
        make_row("`ns` scores against log P(y|x)", "ns", "raw"),
        *(make_row(f"`predict`, `{loss}`", loss, "predict") for loss in chain["by_noise"]),
    ]
    for loss, result in chain["without_noise"].items():
        rows.append([f"`predict`, `{loss}`, which draws no noise", "", f"{result['predict']:.3f}", ""])
    return format_table(["Noise exponent", *(str(NOISE_EXPONENTS[index]) for index in exponent_indices)], rows)


def format_text_table(by_loss: Metrics) -> str:
    """Return the table that compares the losses in `by_loss` with the full softmax."""
    exact = by_loss["softmax"][-1]
    unigram, best = exact["unigram_loss"], exact["heldout_loss"]

    def make_row(title: str, loss: float, seconds: float | None = None) -> list[str]:
        times = [f"{seconds:.2f} s", f"{exact['seconds'] / seconds:.0f}"] if seconds else ["", ""]
        return [title, f"{loss:.3f}", f"{loss / best - 1:+.2%}", f"{(unigram - loss) / (unigram - best):.0%}", *times]

    rows = [
        make_row(f"`{loss}`", epochs[-1]["heldout_loss"], epochs[-1]["seconds"]) for loss, epochs in by_loss.items()
    ]
    header = ["Loss", "Held-out loss", "Against `softmax`", "Fraction of its gain", "Training", "Speedup"]
    return format_table(header, [*rows, make_row("Word counts alone", unigram)])


def format_subsampling_table(metrics: Metrics) -> str:
    """Return the table of `metrics` with and without the subsampling correction."""

    def format_cells(dataset: str, sample: str) -> list[str]:
        result = metrics[dataset]["by_sample"].get(sample)
        return [f"{result[key]:.3f}" if result else "" for key in ("predict", "as_trained")]

    rows = (
        [sample, *format_cells("chain", sample), *format_cells("text", sample)]
        for sample in metrics["text"]["by_sample"]
    )
    return format_table(["`--sample`", "Chain: error", "`--as-trained`", "Text: held-out loss", "`--as-trained`"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("corpus", nargs="?", type=Path, metavar="CORPUS")
    parser.add_argument("--megabytes", type=float, default=2.0)
    parser.add_argument(
        "--directory", type=Path, default=REPOSITORY_ROOT / "docs", help="for losses.json and losses.png"
    )
    options = parser.parse_args()
    metrics_path = options.directory / "losses.json"
    if options.corpus:
        with options.corpus.open(encoding="utf-8") as corpus:
            lines = corpus.readlines(round(options.megabytes * 1e6))
        metrics_path.write_text(json.dumps({"chain": measure_chain(), "text": measure_text(lines)}) + "\n")
    metrics = json.loads(metrics_path.read_text())
    draw_figure(metrics, options.directory / "losses.png")
    print(
        format_chain_table(metrics["chain"]),
        format_text_table(metrics["text"]["by_loss"]),
        format_subsampling_table(metrics),
        sep="\n\n",
    )


if __name__ == "__main__":
    try:
        main()
    except (OSError, UnicodeError, w2v.W2VError) as error:
        sys.exit(str(error))
