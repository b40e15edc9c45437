"""The parts of a design's report that show pairs and triplets (review, Figs. 3f and 4e)."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from controversy.analysis.result import Result
from controversy.report import figures
from controversy.words import WORD

_MOST_PANELS = 12


def trials(result: Result, cards: Sequence[dict[str, Any]]) -> list[list[dict[str, Any]]]:
    """Group the cards by trial, and mark each model's pick and each sentence's new words."""
    groups = [list(own) for own in zip(*[iter(cards)] * result.slots, strict=False)]
    for group in groups:
        for answers in zip(*(card["answers"] for card in group), strict=True):
            best = max(answer["mean"] for answer in answers)
            for answer in answers:
                answer["picked"] = answer["mean"] == best
        for card in group:
            text = card["row"].get("text", "")
            card["words"] = _marked(text, card["row"].get("start", text))
    return groups


def _marked(text: str, start: str) -> list[tuple[str, bool]]:
    pieces, end = [], 0
    for new, old in zip(WORD.finditer(text), WORD.findall(start), strict=False):
        pieces += [(text[end : new.start()], False), (new[0], new[0] != old)]
        end = new.end()
    return [*pieces, (text[end:], False)]


@figures.as_png
def scores(result: Result) -> Figure | None:
    """Plot each pair of models' scores against each other, with a line for each trial."""
    if result.slots != 2 or result.context.scores is None or result.profile.scores is None:
        return None
    names, own, ordinary = result.recovery.models, result.profile.scores, result.context.scores
    pairs = list(itertools.combinations(range(len(names)), 2))[:_MOST_PANELS]
    columns = min(len(pairs), 4 if len(pairs) > 3 else 3)
    rows = -(-len(pairs) // columns)
    figure = Figure((10, min(4.5, 10 / columns) * rows))
    grid = figure.subplots(rows, columns, squeeze=False)
    for axes in grid.flat[len(pairs) :]:
        axes.set_axis_off()
    for axes, pair in zip(grid.flat, map(list, pairs), strict=False):
        aimed = np.ones(len(own), bool)
        if "lowered" in result.scores:
            roles = zip(result.scores["lowered"], result.scores["held"], strict=True)
            aimed = np.array([set(role) == {names[i] for i in pair} for role in roles])
        axes.plot(*_possible(ordinary[:, pair]).T, ".", color=figures.RANDOM, markersize=3)
        lines = _possible(own[aimed][:, pair]).reshape(-1, 2, 2)
        if "start" in result.scores:
            starts = np.transpose([result.scores[f"start_{names[i]}"] for i in pair])[aimed][::2]
            lines = np.stack([lines[:, 0], starts, lines[:, 1]], axis=1)
            axes.plot(*starts.T, "o", color="black", markerfacecolor="white", zorder=3)
        style = {"linewidth": 0.7, "markersize": 4, "alpha": 0.8, "color": figures.CHOSEN}
        axes.plot(lines[..., 0].T, lines[..., 1].T, "o-", **style)
        axes.set(xlabel=names[pair[0]], ylabel=names[pair[1]], box_aspect=1)
    return figure


def _possible(scores: np.ndarray) -> np.ndarray:
    return np.where(np.isfinite(scores), scores, np.nan)
