"""A tournament's images as sheets (review, Fig. 3b)."""

import itertools
import textwrap
from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from controversy.analysis.result import Result
from controversy.report.figures import as_png

_MOST_CELLS = 400


@as_png
def sheets(result: Result, label: Callable[[int], str]) -> Figure | None:
    """Draw models against models for each pair of classes or, for two, classes against classes."""
    whole: Any = result.tournament or result
    scores, models = whole.scores, result.recovery.models
    if whole.images is None or "class_a" not in scores or len(whole.images) < 2:
        return None
    cells: dict[tuple[Any, ...], int] = {}
    aims = zip(*(scores[key] for key in ("model_a", "class_a", "model_b", "class_b")), strict=True)
    for index, (first, a, second, b) in enumerate(aims):
        cells[first, a, second, b] = cells[second, b, first, a] = index
    classes = list(
        dict.fromkeys(itertools.chain(*zip(scores["class_a"], scores["class_b"], strict=True)))
    )
    if len(whole.images) < len(models) * (len(models) - 1) // 2 * len(classes) * (len(classes) - 1):
        return None
    panels: list[tuple[str, str, list[str], list[list[int | None]]]] = []
    if len(models) > 2 and len(classes) <= 4:
        for a, b in itertools.combinations(classes, 2):
            grid = [[cells.get((m, a, n, b)) for n in models] for m in models]
            panels.append(
                (f"model that sees {label(a)}", f"model that sees {label(b)}", list(models), grid)
            )
    else:
        for m, n in itertools.combinations(models, 2):
            grid = [[cells.get((m, a, n, b)) for b in classes] for a in classes]
            panels.append((f"{m} sees", f"{n} sees", list(map(label, classes)), grid))
    side = len(panels[0][2])
    panels = panels[: max(1, _MOST_CELLS // side**2)]
    across = min(len(panels), max(1, 12 // side), 3)
    down, inches = -(-len(panels) // across), min(10 / across, 1 + 1.6 * side)
    figure = Figure((10, inches * down))
    places = figure.subplots(down, across, squeeze=False).ravel()
    for axes in places[len(panels) :]:
        axes.set_axis_off()
    for axes, (rows, columns, names, grid) in zip(places, panels, strict=False):
        for (row, column), index in np.ndenumerate(np.array(grid, object)):
            if index is not None:
                _cell(axes, row, column, whole.images[index], scores["status"][index])
        ticks = [textwrap.fill(name, 14) for name in names]
        axes.set(xlim=(-0.5, side - 0.5), ylim=(side - 0.5, -0.5), xlabel=columns, ylabel=rows)
        axes.set(xticks=range(side), xticklabels=ticks, yticks=range(side), yticklabels=ticks)
        axes.tick_params(length=0, labelsize=8, labeltop=True, labelbottom=False)
        axes.xaxis.set_label_position("top")
        axes.spines[:].set_visible(False)
    return figure


def _cell(axes: Any, row: int, column: int, image: np.ndarray, status: str) -> None:
    half = 0.48 * np.array(image.shape[:2]) / max(image.shape[:2])
    extent = (column - half[1], column + half[1], row + half[0], row - half[0])
    axes.imshow(image, "gray", vmin=0, vmax=255, extent=extent)
    if status != "accepted":
        box = {"facecolor": "#b3261e", "linewidth": 0, "pad": 1.5}
        axes.text(column, row + 0.4, status, ha="center", color="white", size=7, bbox=box)
