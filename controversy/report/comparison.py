"""The report of a comparison on real data."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from controversy.inference.results import Analysis, Difference
from controversy.report import figures, words
from controversy.report.page import render

Sets = Mapping[str, Analysis]
Pareto = Mapping[str, Mapping[str, Any]] | None

_SCORES = {
    "likelihood": "log likelihood per measurement or answer",
    "explained": "explained variance",
    "accuracy": "share of answers predicted",
}


def page(sets: Sets, pareto: Pareto, settings: Mapping[str, Any]) -> bytes:
    sections = [
        {
            "name": name,
            "analysis": own,
            "counts": _counts(own),
            "verdict": verdict(own),
            "figure": _scores(own),
            "models": _rows(own),
            "pairs": list(map(_pair, own.pairs)),
            "groups": [
                {"group": k, "score": v.score, "95% interval": _span(v.interval)}
                for k, v in own.groups.items()
            ],
            "group_pairs": list(map(_pair, own.group_pairs)),
        }
        for name, own in sets.items()
    ]
    front = [
        {"model": model, "in the Pareto set": "yes" if own["member"] else "no"}
        | {"probability": own["probability"]}
        | {f"score: {name}": analysis.models[model].score for name, analysis in sets.items()}
        for model, own in (pareto or {}).items()
    ]
    names = list(next(iter(sets.values())).models)
    return render("comparison.html", sections=sections, front=front, names=names, settings=settings)


def summary(sets: Sets, pareto: Pareto) -> str:
    blocks = []
    for name, own in sets.items():
        width = max(map(len, [*own.models, *(f"group {k}" for k in own.groups), "noise ceiling"]))
        lines = [f"{name}: " * (len(sets) > 1) + _counts(own), f"Score: {_label(own)}"]
        for model, standing in [*_ranked(own), *((f"group {k}", v) for k, v in own.groups.items())]:
            ends = f"  ({_span(standing.interval)})" if standing.interval else ""
            chance = "" if standing.posterior is None else f"  posterior {standing.posterior:.3g}"
            lines.append(f"  {model:{width}} {standing.score:8.3f}{ends}{chance}")
        if own.ceiling:
            lines.append(
                f"  {'noise ceiling':{width}} {own.ceiling[0]:8.3f} to {own.ceiling[1]:.3f}"
            )
        blocks.append(words.with_notes([*lines, verdict(own)], own.notes))
    if pareto:
        members = [
            name + ("" if own["probability"] is None else f" ({own['probability']:.0%})")
            for name, own in pareto.items()
            if own["member"]
        ]
        blocks.append(f"The Pareto set is {', '.join(members)}.")
    return "\n\n".join(blocks)


def verdict(own: Analysis) -> str:
    ahead = [pair for pair in own.pairs if pair.better == own.best]
    level = [pair.worse for pair in ahead if not pair.significant]
    if tied := [pair.worse for pair in ahead if pair.difference < 1e-12]:
        text = f"{own.best} ties with {', '.join(tied)}."
    elif own.over is None:
        text = f"{own.best} scores highest."
    elif level:
        text = f"{own.best} scores highest, but not significantly above {', '.join(level)}."
    else:
        text = f"{own.best} scores significantly above every other model."
    short = " Every model falls short of the noise ceiling, so none accounts for these data."
    groups = [
        f" The group {pair.better} is {'' if pair.significant else 'not '}significantly above "
        f"{pair.worse}."
        for pair in own.group_pairs
        if own.over
    ]
    return text + "".join(groups) + short * own.all_short


def _counts(own: Analysis) -> str:
    people = f"{len(own.subjects)} subject{'s' * (len(own.subjects) > 1)}"
    left = ", ".join(f"{count:,} {reason}" for reason, count in own.left_out.items())
    over = {"both": " Inference is over subjects and stimuli."}.get(own.over or "", "")
    return (
        f"{people}, {own.stimuli:,} stimuli or trials.{over}"
        + f" Rows left out of its files: {left}." * bool(left)
    )


def _label(own: Analysis) -> str:
    return _SCORES.get(own.score, own.score.replace("_", " "))


def _ranked(own: Analysis) -> list[Any]:
    return sorted(own.models.items(), key=lambda item: -item[1].score)


def _span(ends: tuple[float, float] | None) -> str | None:
    return ends and f"{ends[0]:.3f} to {ends[1]:.3f}"


def _rows(own: Analysis) -> list[dict[str, Any]]:
    rows = [
        {
            "model": name,
            "score": f"{one.score:.3f}",
            "95% interval": _span(one.interval),
            **one.others,
        }
        | {
            "posterior": one.posterior,
            "p, below the ceiling": one.p_ceiling,
            "fitted": one.fitted or None,
        }
        for name, one in _ranked(own)
    ]
    used = [key for key in rows[0] if any(row[key] is not None for row in rows)]
    return [{key: row[key] for key in used} for row in rows]


def _pair(own: Difference) -> dict[str, Any]:
    return {
        "better": own.better,
        "worse": own.worse,
        "difference": f"{own.difference:.3f}",
        "95% interval": _span(own.interval),
        "corrected p": own.p_corrected,
        "significant": "yes" if own.significant else "no",
    }


@figures.as_png
def _scores(own: Analysis) -> Figure:
    figure = Figure((10, 1 + 0.36 * len(own.models)))
    axes, order = figure.subplots(), list(own.models)
    if own.ceiling:
        axes.axvspan(*own.ceiling, color=figures.RANDOM, alpha=0.5, label="noise ceiling")
        figure.legend(loc="outside upper right")
    scatter = np.linspace(-0.2, 0.2, len(own.subjects))
    for row, (name, standing) in enumerate(_ranked(own)):
        shade = figures.colour(index := order.index(name))
        axes.plot(
            own.subject_scores[:, index], row + scatter, ".", color=shade, alpha=0.35, markersize=4
        )
        axes.plot(standing.score, row, "o", color=shade, markersize=7)
        if standing.interval:
            axes.plot(standing.interval, [row, row], color=shade, linewidth=2)
    axes.set_yticks(range(len(order)), [name for name, _ in _ranked(own)])
    axes.set(xlabel=_label(own), ylim=(len(order) - 0.4, -0.6))
    return figure
