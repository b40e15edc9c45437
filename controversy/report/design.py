"""The report of a design."""

import functools
from collections.abc import Sequence
from typing import Any

from controversy.analysis.result import Result
from controversy.report import agreement, choices, figures, tournament, words
from controversy.report.page import render, thumbnail

MOST_SHOWN = 120


def page(result: Result, extra_figures: Sequence[bytes] = ()) -> bytes:
    chooses = result.settings["response"]["kind"] in ("Categorical", "Bernoulli")
    predicts = result.settings["response"]["kind"] not in ("Geometry", "Linear", "Choice")
    among = result.settings["response"]["kind"] == "Choice"
    cards = [_card(result, i, row, chooses) for i, row in enumerate(result.table()[:MOST_SHOWN])]
    plotted = predicts and not (chooses and result.context_points is None)
    return render(
        "design.html",
        result=result,
        settings=result.settings,
        names=result.recovery.models,
        cards=cards,
        trial_ids=[row["trial"] for row in result.trials()],
        trials=choices.trials(result, cards) if among else None,
        scores=choices.scores(result),
        chooses=chooses,
        extra_figures=extra_figures,
        encoders=words.encoders(result.settings),
        predicts=predicts,
        predictions=figures.predictions(result) if plotted else None,
        geometry=agreement.rdms(result),
        agreement=agreement.matrices(result),
        sheets=tournament.sheets(result, functools.partial(_label, result)),
        separation=figures.separation(result),
        history=figures.history(result),
    )


def _card(result: Result, position: int, row: dict[str, Any], chooses: bool) -> dict[str, Any]:
    """Gather one stimulus's picture, its numbers, and what each model says about it."""
    answers = []
    for name, table in result.predictions.items():
        prediction = table[position]
        top = int(prediction.argmax())
        if chooses:
            label = _label(result, top) if len(prediction) > 1 else "yes"
            answers.append({"model": name, "label": label, "share": float(prediction[top])})
        else:
            shown = prediction[row["neuron"]] if "driven_in" in row else prediction.mean()
            answers.append({"model": name, "mean": float(shown)})
    aim = [(row[f"model_{s}"], _label(result, row[f"class_{s}"])) for s in "ab" if "class_a" in row]
    if "driven_in" in row:
        aim = [
            (row["driven_in"], f"drives neuron {row['neuron']}"),
            (row["silenced_in"], "silences it"),
        ]
    image = None if result.images is None else result.images[position]
    return {
        "row": row,
        "answers": answers,
        "aim": aim,
        "picture": None if image is None else thumbnail(image),
        "coarse": image is not None and max(image.shape) < 100,
        "point": [(name, row[name]) for name in result.settings["space"].get("names", ())],
    }


def _label(result: Result, index: int) -> str:
    named = result.labels is not None and index < len(result.labels)
    return result.labels[index].split(", ")[0] if result.labels and named else f"class {index}"
