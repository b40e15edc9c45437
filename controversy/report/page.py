"""The self-contained HTML report."""

import base64
import functools
import io
from collections.abc import Sequence
from typing import Any

import jinja2
import numpy as np
from PIL import Image

import controversy
from controversy.analysis.result import Result
from controversy.report import agreement, figures, tournament, words

MOST_SHOWN = 120
_THUMBNAIL = 256


def render(result: Result, extra_figures: Sequence[bytes] = ()) -> str:
    """Lay out a result. Every name and label is escaped, and nothing is fetched."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("controversy.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(percent=words.percent, part=words.part, embed=_embed)
    chooses = result.settings["response"]["kind"] in ("Categorical", "Bernoulli")
    predicts = result.settings["response"]["kind"] not in ("Geometry", "Linear")
    plotted = predicts and not (chooses and result.context_points is None)
    return environment.get_template("report.html").render(
        result=result,
        settings=result.settings,
        names=result.recovery.models,
        colour=figures.colour,
        cards=[_card(result, i, row, chooses) for i, row in enumerate(result.table()[:MOST_SHOWN])],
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
        version=controversy.__version__,
    )


def _embed(content: bytes, kind: str = "png") -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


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
        "picture": None if image is None else _thumbnail(image),
        "coarse": image is not None and max(image.shape) < 100,
        "point": [(name, row[name]) for name in result.settings["space"].get("names", ())],
    }


def _label(result: Result, index: int) -> str:
    named = result.labels is not None and index < len(result.labels)
    return result.labels[index].split(", ")[0] if result.labels and named else f"class {index}"


def _thumbnail(image: np.ndarray) -> str:
    picture = Image.fromarray(image[..., 0] if image.shape[-1] == 1 else image)
    picture.thumbnail((_THUMBNAIL, _THUMBNAIL))
    buffer = io.BytesIO()
    picture.save(buffer, "png")
    return _embed(buffer.getvalue())
