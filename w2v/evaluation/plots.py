"""Loss curves and word maps. Import this module only after `import_extra("matplotlib", "plot")`."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from w2v.errors import W2VError
from w2v.evaluation.fonts import escape_label, select_font_families
from w2v.files import PathLike
from w2v.files.output import open_output
from w2v.files.overwriting import OutputKind, OverwritePolicy
from w2v.model.arrays import Float32Array
from w2v.queries.cosine_index import normalize_rows

type History = Sequence[Mapping[str, Any]]

MAX_LABEL_COUNT = 500
MAX_LABEL_LENGTH = 40
SMACOF_ITERATIONS = 100
# Labels stay literal text: `$` starts no formula, and an SVG file contains characters instead of glyph outlines.
STYLE = {"text.parse_math": False, "svg.fonttype": "none", "axes.spines.top": False, "axes.spines.right": False}
DESCRIPTION = "Drawn by w2v"  # Stored in each image's metadata, which is near its start.
_SIGNATURE = rb"^(\x89PNG|<\?xml).*" + DESCRIPTION.encode()
OUTPUT_KIND = OutputKind("a plot by w2v", lambda stream: re.search(_SIGNATURE, stream.read(2048), re.DOTALL))
PANELS = {
    "loss": ("Training loss", "nats per pair", {}),
    "heldout_loss": ("Held-out loss", "nats per pair", {"unigram_loss": ":"}),
    "hit_rate": ("Held-out hit rate", "fraction", {"popularity_hit_rate": ":", "counting_hit_rate": "--"}),
}
"""Maps an epoch metric to its title, its unit and the line styles of its baselines."""


@contextmanager
def _create_figure(
    path: PathLike, policy: OverwritePolicy, size_inches: tuple[float, float], labels: Iterable[str]
) -> Iterator[tuple[Figure, Callable[[str], str]]]:
    """Yield a figure and a function that escapes `labels` for its fonts, then save the figure to `path`."""
    if (suffix := Path(path).suffix.lower()) not in (".png", ".svg"):
        raise W2VError(f"cannot plot to {path}: the output must be a .png or .svg file")
    families, missing_characters = select_font_families(labels)
    with matplotlib.style.context(["default", STYLE | {"font.family": families}]):
        figure = Figure(size_inches, layout="constrained")
        FigureCanvasAgg(figure)
        yield figure, lambda text: escape_label(text, missing_characters)
        with open_output(path, OUTPUT_KIND, policy) as file:
            figure.savefig(file, format=suffix[1:], dpi=150, bbox_inches="tight", metadata={"Description": DESCRIPTION})


def draw_loss_curves(histories: Sequence[tuple[str, History]], path: PathLike, policy: OverwritePolicy) -> None:
    """Save one panel per metric to `path`, with a line for each (name, history) of `histories`.

    Raise `W2VError` if a history has no loss, or if `path` is protected by `policy` or is not PNG or SVG.
    """
    for name, history in histories:
        if not any("loss" in metrics for metrics in history):
            raise W2VError(f"{name} has no loss curve, because w2v did not train it: pass words to draw a word map")
    panel_keys = [key for key in PANELS if any(key in metrics for _, history in histories for metrics in history)]
    names = [name for name, _ in histories]
    with _create_figure(path, policy, (5.5 * len(panel_keys), 4), names) as (figure, escape):
        for axes, key in zip(figure.subplots(1, len(panel_keys), squeeze=False)[0], panel_keys, strict=True):
            title, unit, baseline_styles = PANELS[key]
            legend = {}
            for index, (name, history) in enumerate(histories):
                for series, style in {key: "-", **baseline_styles}.items():
                    points = [(row["epoch"], row[series]) for row in history if row.get(series) is not None]
                    if points:
                        marker = "o" if len(points) == 1 or (series == key and len(points) <= 30) else ""
                        (line,) = axes.plot(*zip(*points, strict=True), style + marker, color=f"C{index}", ms=4)
                        legend[line] = escape(name) + ("" if series == key else f": {series.partition('_')[0]}")
            axes.set(title=title, xlabel="epoch", ylabel=unit)
            axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
            axes.legend(list(legend), list(legend.values()), frameon=False)


def draw_word_map(
    word_groups: Mapping[str, int], vectors: Float32Array, query_count: int, path: PathLike, policy: OverwritePolicy
) -> None:
    """Save a 2D projection of `vectors` to `path`. `word_groups` maps each vector's word to a color index.

    The first `query_count` words are emphasized. Raise `W2VError` for more than `MAX_LABEL_COUNT` words, or if `path`
    is protected by `policy` or is not PNG or SVG.
    """
    if len(word_groups) > MAX_LABEL_COUNT:
        raise W2VError(
            f"label count {len(word_groups):,} exceeds the limit of {MAX_LABEL_COUNT}: give fewer words or neighbours"
        )
    labels = [word if len(word) <= MAX_LABEL_LENGTH else word[: MAX_LABEL_LENGTH - 1] + "…" for word in word_groups]
    colors, points = [f"C{group}" for group in word_groups.values()], _project_to_plane(vectors)
    marker_sizes = [45 if index < query_count else 14 for index in range(len(labels))]
    width_inches = max(8, len(labels) ** 0.5 * 1.4)
    with _create_figure(path, policy, (width_inches, 0.7 * width_inches), labels) as (figure, escape):
        axes = figure.subplots()
        axes.scatter(points[:, 0], points[:, 1], c=colors, s=marker_sizes)
        axes.margins(0.1)
        axes.set_axis_off()
        figure.draw_without_rendering()
        figure.set_layout_engine("none")
        _draw_labels(axes, points, list(map(escape, labels)), colors, query_count)


def _project_to_plane(vectors: Float32Array) -> Float32Array:
    """Return 2D points whose distances approximate 1 - cosine, by stress majorization (SMACOF).

    The initial points are the first two principal components, which alone would make unrelated groups overlap.
    """
    unit_vectors = normalize_rows(vectors)
    left_vectors, singular_values, _ = np.linalg.svd(unit_vectors - unit_vectors.mean(0), full_matrices=False)
    points = np.pad(left_vectors * singular_values, ((0, 0), (0, 1)))[:, :2]
    target_distances = 1 - unit_vectors @ unit_vectors.T
    for _ in range(SMACOF_ITERATIONS):
        differences = points[:, None] - points
        points = (differences * (target_distances / np.linalg.norm(differences, axis=2).clip(1e-6))[..., None]).mean(1)
    return points


def _draw_labels(axes: Axes, points: Float32Array, labels: list[str], colors: list[str], query_count: int) -> None:
    """Draw each label at the nearest candidate position with the least overlap with points and earlier labels."""
    pixels = axes.transData.transform(points)
    occupied_boxes = np.hstack([pixels - 3, pixels + 3])
    angles = np.radians([0, 180, 90, 270, 45, 135, 315, 225])
    directions = np.column_stack([np.cos(angles), np.sin(angles)])
    distances = np.repeat([6, 16, 28, 42, 58], len(directions))[:, None]
    directions = np.tile(directions, (len(distances) // len(directions), 1))
    for index, label in enumerate(labels):
        (x, y), font_size = points[index], 14 if index < query_count else 9
        text = axes.text(x, y, label, color=colors[index], ha="center", va="center", size=font_size)
        half_size = np.array(text.get_window_extent().size) / 2 + 1
        centers = pixels[index] + directions * distances + np.round(directions) * half_size
        lower, upper = (centers - half_size)[:, None], (centers + half_size)[:, None]
        overlaps = np.minimum(upper, occupied_boxes[:, 2:]) - np.maximum(lower, occupied_boxes[:, :2])
        best = overlaps.clip(0).prod(2).sum(1).argmin()
        occupied_boxes = np.vstack([occupied_boxes, [*lower[best, 0], *upper[best, 0]]])
        to_data_coordinates = axes.transData.inverted().transform
        text.set_position(tuple(to_data_coordinates(centers[best])))
        if distances[best] > distances[0]:
            leader_line = to_data_coordinates([pixels[index], pixels[index] + directions[best] * distances[best]])
            axes.plot(*leader_line.T, color=colors[index], linewidth=0.5, alpha=0.6, scalex=False, scaley=False)
