"""The reports of a MAD competition and of local distortions."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from controversy.comparative.distortions import Distortions
from controversy.comparative.mad import Competition
from controversy.report import figures, words
from controversy.report.page import render


def mad_page(result: Competition) -> bytes:
    rows = _pictured(result)
    starts = zip(result.start_scores, result.starts, strict=True)
    start_at = {row["level"]: row | {"image": image} for row, image in starts}
    contests = [
        {"start": start_at[rows[first]["level"]], "rows": rows[first : first + 4]}
        for first in range(0, len(rows), 4)
    ]
    return render("mad.html", result=result, contests=contests, history=_course(result))


def mad_summary(result: Competition) -> str:
    lines = [f"{len(result.images)} images. Distances are in units of the noisy start's."]
    lines += [
        f"  {row['stimulus']}  noise {row['level']:g}, {row['held']} held at "
        f"{row['held_ratio']:.4f}, {row['goal']} {row['varied']} {row['varied_ratio']:.3g}"
        + " (missed)"
        * (row["status"] == "missed")
        for row in result.table()
    ]
    return words.with_notes(lines, result.notes)


@figures.as_png
def _course(result: Competition) -> Figure:
    figure = Figure((10, 2.5))
    axes = figure.subplots()
    for trace in (own for own in result.history if not own.refining):
        varied = result.scores["varied"][trace.part]
        shade = figures.colour(result.settings["metrics"].index(varied))
        axes.plot(np.maximum(trace.figures, 1e-4), color=shade, label=varied)
    handles = {str(line.get_label()): line for line in axes.lines}
    figure.legend(handles.values(), handles, title="varied", loc="outside right upper")
    axes.set(yscale="log", xlabel="step", ylabel=result.history[0].label)
    figures.plain_numbers(axes.yaxis)
    return figure


def distortion_page(result: Distortions) -> bytes:
    rows = _pictured(result)
    for row, direction in zip(rows, result.directions, strict=True):
        reach = np.quantile(np.abs(direction), 0.999) or np.abs(direction).max()
        row["direction"] = np.clip(127.5 + 127.5 * direction / reach, 0, 255).astype(np.uint8)
        row["claim"] = _claim(row)
    return render("distortions.html", result=result, rows=rows, changes=_changes(result))


def distortion_summary(result: Distortions) -> str:
    lines = [
        f"{len(result.images)} distortions of {result.settings['amplitude']:g} grey levels. Each "
        "ratio is measured on the saved image."
    ]
    lines += [
        f"  {row['stimulus']}  {_claim(row)}: ratio {row['ratio']:.3g} (linear "
        f"{row['linear_ratio']:.3g})" + " (missed)" * (row["status"] == "missed")
        for row in result.table()
    ]
    return words.with_notes(lines, result.notes)


def _claim(row: dict[str, Any]) -> str:
    if row["kind"] in ("most", "least"):
        return f"{row['kind']} noticeable to {row['sees'] or row['blind']}"
    return f"{'principal, ' * (row['kind'] == 'principal')}{row['sees']} over {row['blind']}"


@figures.as_png
def _changes(result: Distortions) -> Figure:
    names, places = list(result.eigenvalues), np.arange(len(result.images))
    figure = Figure((10, 3))
    axes = figure.subplots()
    for index, name in enumerate(names):
        at = places + 0.6 * ((index + 0.5) / len(names) - 0.5)
        seen, linear = (
            np.maximum(result.scores[f"{k}_{name}"], 1e-4) for k in ("change", "linear")
        )
        axes.vlines(at, seen, linear, figures.colour(index), linewidth=0.8)
        axes.plot(at, linear, "o", color=figures.colour(index), markerfacecolor="white")
        axes.plot(at, seen, "o", color=figures.colour(index))
    axes.axhline(1, color=figures.RANDOM, zorder=0)
    axes.set_xticks(places, [row["stimulus"] for row in result.table()])
    axes.set(yscale="log", ylabel="change, over that by white noise", xlim=(-0.6, places[-1] + 0.6))
    figures.plain_numbers(axes.yaxis)
    figure.legend(axes.lines[1:-1:2], names, loc="outside right upper")
    return figure


def _pictured(result: Competition | Distortions) -> list[dict[str, Any]]:
    return [row | {"image": own} for row, own in zip(result.table(), result.images, strict=True)]
