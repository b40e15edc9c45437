"""The report of a reconstruction audit."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from controversy.audits.check import Check
from controversy.report import figures, words
from controversy.report.page import render


def page(audit: Any) -> bytes:
    plane = audit.checks["diversity"].arrays if "diversity" in audit.checks else {}
    drawn = {key: [_bars(own), _picture(key, own, plane)] for key, own in audit.checks.items()}
    return render("audit.html", audit=audit, figures=drawn, missing=_missing(audit))


def summary(audit: Any) -> str:
    lines = [f"{audit.status.capitalize()}. {audit.verdict}"]
    lines += [
        f"  {own.title} ({own.tested}): {own.status}. {own.verdict}"
        for own in audit.checks.values()
    ]
    return words.with_notes(lines + [f"  {line}" for line in _missing(audit)], audit.notes)


def _missing(audit: Any) -> list[str]:
    each: dict[str, list[str]] = {}
    for key, needs in audit.missing.items():
        each.setdefault(needs, []).append(key.replace("_", " "))
    return [f"Not run: {', '.join(keys)}. Give {needs}." for needs, keys in each.items()]


@figures.as_png
def _bars(check: Check) -> Figure | None:
    if not check.bars:
        return None
    figure = Figure((10, 0.7 + 0.28 * len(check.bars)))
    axes = figure.subplots()
    for row, own in enumerate(check.bars):
        axes.barh(row, own.value, 0.7, color=figures.RANDOM if own.control else figures.CHOSEN)
        if own.interval:
            axes.plot(own.interval, [row, row], color="#e69f00", linewidth=1.5)
        axes.annotate(
            f"{own.value:.3f}", (1.01, row), xycoords=("axes fraction", "data"), va="center"
        )
    axes.set_yticks(range(len(check.bars)), [own.label for own in check.bars])
    axes.set(
        xlabel=check.measure,
        xlim=(min(0, *(own.value for own in check.bars)), 1),
        ylim=(len(check.bars) - 0.4, -0.6),
    )
    return figure


@figures.as_png
def _picture(key: str, check: Check, plane: Mapping[str, np.ndarray]) -> Figure | None:
    if key == "diversity":
        figure = Figure((10, 4.2))
        _map(axes := figure.subplots(), plane)
        axes.plot(*plane["test"].T, "o", color="black", markersize=3, label="test")
        figure.legend(loc="outside right upper")
        return figure
    if "moved" not in check.arrays:
        return None
    figure = Figure((10, 3.3))
    *matrices, axes = figure.subplots(1, 3)
    for own, name in zip(matrices, ("cluster held out", "naive split"), strict=True):
        own.imshow(check.arrays[name], "Purples", vmin=0, vmax=1)
        own.set(title=name.capitalize(), xlabel="named cluster", ylabel="true cluster")
        own.locator_params(integer=True)
    _map(axes, plane)
    ends = np.stack([plane["train"][check.arrays["rows"]], check.arrays["moved"]])
    axes.plot(ends[..., 0], ends[..., 1], color="#555555", linewidth=0.4)
    axes.plot(*ends[1].T, "D", color="black", markersize=2.5)
    axes.set_title("From true to held-out prediction")
    return figure


def _map(axes: Axes, plane: Mapping[str, np.ndarray]) -> None:
    shades = [figures.colour(label) for label in plane["labels"]]
    x, y = plane["train"].T
    size = np.clip(9000 / len(x), 7, 70)
    axes.scatter(x, y, s=size, c=shades, alpha=0.6, linewidths=0, label="training, by cluster")
    axes.set(xticks=[], yticks=[], xlabel=str(plane["name"]))
