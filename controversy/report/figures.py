"""The report's plots."""

import functools
import io
import itertools
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from controversy.analysis.result import Result

COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#d55e00", "#56b4e9", "#7a6a00", "#555555")
CHOSEN, RANDOM = "#5b3fa8", "#b9bec7"
_STYLE: dict[Any, Any] = {
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 10,
    "figure.constrained_layout.use": True,
    "font.size": 9,
    "legend.frameon": False,
    "text.parse_math": False,  # A model's name is text, dollars and all.
    "text.usetex": False,
}


def colour(model: int) -> str:
    return COLOURS[model % len(COLOURS)]


def plain_numbers(axis: Any) -> None:
    """Label a log axis without TeX."""
    low, high = axis.get_view_interval()
    axis.set_major_formatter("{x:g}")
    axis.set_minor_formatter("{x:g}" if high / low < 8 else "")


def as_png(draw: Callable[..., Figure | None]) -> Callable[..., bytes | None]:
    """Draw in the report's style, and give the picture's bytes."""

    @functools.wraps(draw)
    def drawn(*arguments: Any) -> bytes | None:
        with mpl.rc_context(_STYLE), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")
            if (figure := draw(*arguments)) is None:
                return None
            buffer = io.BytesIO()
            figure.savefig(buffer, format="png", dpi=160)
            return buffer.getvalue()

    return drawn


@as_png
def history(result: Result) -> Figure | None:
    stages = [list(g) for _, g in itertools.groupby(sorted(result.history, key=_later), _later)]
    if not stages:
        return None
    figure = Figure((10, 2.5))
    for axes, traces in zip(figure.subplots(1, len(stages), squeeze=False)[0], stages, strict=True):
        for trace in traces:
            steps = np.arange(1, len(trace.figures) + 1)
            style = {"color": CHOSEN, "alpha": max(0.3, len(traces) ** -0.4), "linewidth": 1.3}
            axes.plot(steps, trace.figures, marker="o", markersize=3, markevery=[-1], **style)
        title = "Refinement on the objective itself" if traces[0].refining else "Search"
        axes.set(title=title, xlabel="step", ylabel=traces[0].label)
        axes.locator_params(axis="x", integer=True)
        axes.ticklabel_format(axis="y", useOffset=False)
    return figure


def _later(trace: Any) -> bool:
    return trace.refining


@as_png
def separation(result: Result) -> Figure | None:
    """Show where the chosen stimuli fall among ordinary ones."""
    own, ordinary = result.profile.separation, result.context.separation
    if own is None or ordinary is None or not own.max() > 0:
        return None
    both = np.concatenate([own, ordinary])
    floor = min(np.quantile(both[both > 0], 0.005), own[own > 0].min()) / 1.1
    edges = np.geomspace(floor := max(floor, both.max() / 1e5), both.max() * 1.1, 50).tolist()
    figure = Figure((10, 2.1))
    axes = figure.subplots()
    for values, name, shade in ((ordinary, "reference", RANDOM), (own, "these stimuli", CHOSEN)):
        shares = np.full(len(values), 100 / len(values))
        axes.hist(
            np.maximum(values, floor), edges, weights=shares, color=shade, alpha=0.85, label=name
        )
    unit, units = ("stimulus", "stimuli") if result.slots == 1 else ("trial", "trials")
    axes.set(xscale="log", ylabel=f"% of {units}")
    axes.set_xlabel(f"separation of the models by one {unit} (mean Bhattacharyya distance)")
    plain_numbers(axes.xaxis)
    axes.legend()
    return figure


@as_png
def predictions(result: Result) -> Figure | None:
    """Show each model's predictions, as tuning curves or as a map of stimuli by channels."""
    widths = {table.shape[1] for table in result.predictions.values()}
    if widths == {1}:
        figure = Figure((10, 3))
        axes = figure.subplots()
        if result.context_points is not None and result.context_points.shape[1] == 1:
            tuning_curves(axes, result, np.asarray(result.stimuli)[:, 0])
        else:
            for model, table in enumerate(result.predictions.values()):
                axes.plot(np.arange(1, len(table) + 1), table, "o", color=colour(model), alpha=0.8)
            axes.set(xlabel="stimulus", ylabel="prediction")
            axes.locator_params(axis="x", integer=True)
        figure.legend(
            axes.lines[: len(result.predictions)],
            list(result.predictions),
            loc="outside right upper",
        )
        return figure
    return _maps(result) if len(widths) == 1 else None


def tuning_curves(axes: Axes, result: Result, marked: Sequence[float] | np.ndarray) -> None:
    assert result.context_points is not None
    order = np.argsort(result.context_points[:, 0])
    for model, table in enumerate(result.context.predictions.values()):
        axes.plot(result.context_points[order, 0], table[order, 0], color=colour(model))
    for point in marked:
        axes.axvline(point, color="#666666", linestyle="--", linewidth=0.8)
    axes.set(xlabel=result.settings["space"]["names"][0], ylabel="prediction")


def _maps(result: Result) -> Figure:
    tables = np.stack([table[:400, :2000] for table in result.predictions.values()])
    tables = tables - tables.mean(axis=0)
    reach = np.quantile(np.abs(tables), 0.995) or np.abs(tables).max() or 1
    columns = min(len(tables), 4 if len(tables) > 6 else 3)
    rows = -(-len(tables) // columns)
    figure = Figure((10, 2.1 * rows + 0.3))
    grid = figure.subplots(rows, columns, squeeze=False, sharex=True, sharey=True)
    for axes in grid.flat[len(tables) :]:
        axes.set_axis_off()
    extent = (-0.5, tables.shape[2] - 0.5, tables.shape[1] + 0.5, 0.5)
    for axes, name, table in zip(grid.flat, result.predictions, tables, strict=False):
        shown = axes.imshow(table, "RdBu_r", vmin=-reach, vmax=reach, aspect="auto", extent=extent)
        axes.set(title=name, xlabel="channel", ylabel="stimulus")
        axes.locator_params(integer=True)
        axes.label_outer()
    figure.colorbar(shown, ax=grid, label="less the models' mean", aspect=20 * rows)
    return figure
