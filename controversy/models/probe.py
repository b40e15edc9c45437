"""Trying the models out, so that a fault is found before a long run and not after it."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from controversy.errors import InputError
from controversy.models.ensemble import Ensemble, Entry, blame
from controversy.models.model import Model
from controversy.responses.independent import first_row
from controversy.roster import Output, Roster, Source

_NUMBERS_AT_ONCE = 2**22


def probe(ensemble: Ensemble, stimuli: np.ndarray) -> Ensemble:
    """Run each model on a few stimuli, and settle what it did not declare."""
    _check_labels(ensemble)
    entries = []
    for entry in ensemble.entries:
        if isinstance(entry.model, Model):
            with blame(entry.name):
                entry = _probed(entry, entry.model.tried(stimuli), stimuli, ensemble.response)
        entries.append(entry)
    return ensemble.with_entries(entries)


def _probed(entry: Entry, model: Model, stimuli: np.ndarray, response: Any) -> Entry:
    prediction = np.asarray(model(stimuli))
    if prediction.ndim == 0 or len(prediction) != len(stimuli):
        raise InputError(
            f"For stimuli of shape {stimuli.shape} it returned shape {prediction.shape}. It must "
            "return a row for each stimulus."
        )
    # Swapping one stimulus's neighbours exposes both dropout and batch statistics.
    again = np.nan_to_num(model(stimuli[[-1] * len(stimuli)]), nan=np.nan, neginf=0)[0]
    prediction = np.nan_to_num(prediction, nan=np.nan, neginf=0)
    if np.abs(again - prediction[-1].astype(float)).max() > 0.01 * np.abs(prediction).max():
        raise InputError(
            "Its prediction for a stimulus changes from call to call, or with the rest of the "
            "batch. Turn off dropout and batch statistics, and work along the right axis."
        )
    return dataclasses.replace(
        entry, model=model, output=implied_output(entry, response, prediction)
    )


def implied_output(entry: Entry, response: Any, prediction: np.ndarray) -> Output | None:
    """Read a classifier that declares nothing as giving logits if any prediction is negative."""
    classifies = hasattr(response, "log_odds") and entry.parametric is None
    return entry.output or ("logits" if classifies and prediction.min() < 0 else None)


def require_gradients(ensemble: Ensemble, stimuli: np.ndarray) -> None:
    """Refuse a model that gradient ascent could not move."""
    for name, model in ensemble.runnable.items():
        with blame(name):
            fault = gradient_fault(model, stimuli)
        if fault is not None:
            raise InputError(
                f"Model {name} {fault}. Write it in JAX or PyTorch, with no detach, rounding or "
                "NumPy inside, or search without gradients: cv.Evolution(), or --search evolution."
            )


def gradient_fault(model: Model, stimuli: np.ndarray, varies: bool = False) -> str | None:
    """Say what is wrong with a gradient. `varies` says that the output is known to change."""
    if model.runs == "numpy":
        return "is a black box, so it has no gradient"
    prediction, pull_back = jax.vjp(model, jnp.asarray(stimuli))
    direction = np.random.default_rng(0).normal(size=prediction.shape)
    floating = jnp.issubdtype(prediction.dtype, jnp.floating)
    gradient = pull_back(direction.astype(prediction.dtype))[0] if floating else 0
    if not np.isfinite(gradient).all():
        return "has a gradient that is not finite"
    if not np.any(gradient) and (varies or np.ptp(np.asarray(prediction, float), axis=0).any()):
        return "has no gradient: its predictions change, but their derivative is zero"
    return None


def check_predictions(ensemble: Ensemble, roster: Roster, tables: Sequence[np.ndarray]) -> None:
    """Refuse mismatched shapes, values that are not finite, and what the response cannot take."""
    first = ensemble.entries[0].name
    for entry, source, table in zip(ensemble.entries, roster.sources, tables, strict=True):
        if entry.output == "rdm" and not getattr(ensemble.response, "takes_rdms", False):
            raise InputError(f"{entry.name} is an RDM, which only geometry and triplets take.")
        if len(table) != len(tables[0]):
            raise InputError(
                f"{entry.name} has {len(table)} rows but {first} has {len(tables[0])}. Rows must "
                "be the same stimuli, in the same order."
                + _transposed(entry.name, table, len(tables[0]))
                + _transposed(first, tables[0], len(table))
            )
        step = max(1, _NUMBERS_AT_ONCE // (table[0].size * source.members))
        for start in range(0, len(table), step):
            _check_rows(ensemble.response, entry.name, source, table[start : start + step], start)


def _check_rows(response: Any, name: str, source: Source, rows: np.ndarray, start: int) -> None:
    if source.readout is None:
        prediction = rows.reshape(len(rows), -1)
    else:
        with blame(name):
            prediction = np.asarray(source.expand(rows))
    if getattr(response, "takes_impossible", False):  # A log probability may be minus infinity.
        prediction = np.where(prediction == -np.inf, 0, prediction)
    # Squares must fit in float32 too. NaN fails both comparisons.
    if not (float(prediction.min()) > -1e15 and float(prediction.max()) < 1e15):
        row = first_row(~(np.abs(prediction.astype(float)) < 1e15)) or 0
        value = next(v for v in prediction[row].ravel().tolist() if not abs(v) < 1e15)
        raise InputError(
            f"{name} predicts {'NaN' if np.isnan(value) else value} for stimulus {start + row}. "
            "Predictions must be finite and below 1e15: fix the model, or drop that stimulus or "
            "channel from every model."
        )
    if hasattr(response, "check"):
        response.check(prediction, source.output, name, start)


def _transposed(name: str, table: np.ndarray, rows: int) -> str:
    fits = table.ndim == 2 and table.shape[1] == rows
    return f" {name} has {rows} columns, so it may need transposing." if fits else ""


def _check_labels(ensemble: Ensemble) -> None:
    named = [entry for entry in ensemble.entries if entry.model.labels and not entry.parametric]
    for entry in named:
        if not same_classes(entry.model.labels or (), named[0].model.labels or ()):
            raise InputError(
                f"{entry.name} and {named[0].name} name different classes. Every model must "
                "predict the same classes, in the same order. Map them to shared ones with "
                "cv.classifiers, or --labels FILE."
            )


def same_classes(first: Sequence[str], second: Sequence[str]) -> bool:
    """Libraries spell a few of a thousand names differently, but never move one."""
    if len(first) != len(second):
        return False
    unlike = [(a, b) for a, b in zip(first, second, strict=True) if a != b]
    moved = {a for a, _ in unlike} & {b for _, b in unlike}
    return len(unlike) <= len(first) // 50 and not moved
