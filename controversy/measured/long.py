"""Responses that come as a table, matched to the stimuli by id. Every row is used or counted."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from controversy.errors import InputError
from controversy.files.cells import MISSING
from controversy.files.measured import as_numbers
from controversy.inference.data import Data, Subject
from controversy.measured.arrays import as_floats
from controversy.measured.catalogue import Catalogue

_ARROWS = {2: ("left", "right"), 3: ("left", "down", "right")}


class _Sieve:
    """Rows of a table, and a count of those that were taken out."""

    def __init__(self, rows: pd.DataFrame):
        self.rows = rows
        self.left_out: dict[str, int] = {}
        self.notes: list[str] = []

    def drop(self, reason: str, which: Any) -> None:
        if count := int(np.sum(which)):
            self.left_out[reason] = self.left_out.get(reason, 0) + count
            self.rows = self.rows[~np.asarray(which)]
        if self.rows.empty:
            counts = ", ".join(f"{count} {why}" for why, count in self.left_out.items())
            raise InputError(" ".join([f"No row of the data can be used ({counts}).", *self.notes]))

    def locate(self, shown: Catalogue) -> list[str]:
        """Put each stimulus's row in a new column, and give those columns."""
        named = [f"stimulus_{slot + 1}" for slot in range(3)]
        filled = [name for name in named if name in self.rows and self.rows[name].ne("").any()]
        if filled != named[: shown.slots]:
            raise InputError(
                f"The stimuli in a trial number {shown.slots}, but the table names "
                f"{len(filled)}. It "
                f"needs the columns {', '.join(named[: shown.slots])}; or choose another response."
            )
        ids = self.rows[filled]
        self.drop("without a stimulus", ids.isin(("", "null", "None")).all(axis=1))
        ids = self.rows[filled]
        given, count = set(ids.to_numpy().ravel()), len(shown.rows)
        if "0" in shown.lookup and "0" not in given and str(count) in given - shown.lookup.keys():
            raise InputError(
                f"The stimuli are numbered up to {count}, with no 0, but the models' rows "
                "count from "
                f"0 to {count - 1}. Subtract 1 from them, or give the models ids."
            )
        found = ids.apply(lambda own: own.map({name: shown.find(name) for name in own.unique()}))
        if len(unknown := ids.to_numpy()[found.to_numpy() < 0]):
            examples = ", ".join(repr(name[:40]) for name in list(dict.fromkeys(unknown))[:3])
            self.notes.append(
                f"Unknown stimulus ids include {examples}; known ones include "
                f"{next(iter(shown.names[0]))!r}. For an exported experiment, give the export's "
                "folder as the design."
            )
        columns = [f"row_{slot}" for slot in range(shown.slots)]
        self.rows = self.rows.assign(**dict(zip(columns, found.to_numpy().T, strict=True)))
        self.drop("with an unknown stimulus", (found < 0).any(axis=1))
        self.drop("without a subject", self.rows["subject"] == "")
        if shown.slots > 1:
            self.drop("with one stimulus twice", self.rows[columns].nunique(axis=1) < shown.slots)
        return columns

    def data(self, trials: np.ndarray, values: Any, pairs: bool) -> Data:
        """Take each row's stimuli and values, or a function from a subject's name to theirs."""
        distinct, trial = np.unique(trials, axis=0, return_inverse=True)
        run = pd.factorize(self.rows["run"])[0] if "run" in self.rows else None
        subjects = [
            Subject(
                str(name),
                trial.ravel()[rows],
                values(name, rows) if callable(values) else values[rows],
                None if run is None else run[rows],
            )
            for name, rows in self.rows.groupby("subject", sort=False).indices.items()
        ]
        return Data(distinct, subjects, pairs, self.left_out, self.notes)


def from_table(rows: pd.DataFrame, shown: Catalogue, catch: float | None) -> Data:
    sieve = _Sieve(rows.assign(answer=rows["answer"].map(_single)))
    _catch_trials(sieve, catch, shown.slots)
    columns = sieve.locate(shown)
    labels = {name.casefold() for name in shown.labels or ()}
    sieve.drop("unanswered", sieve.rows["answer"].str.lower().isin(set(MISSING) - labels | {"[]"}))
    trials = sieve.rows[columns].to_numpy()
    if shown.kind == "class":
        values = np.eye(shown.width or 0)[_classes(sieve.rows, "answer", shown)]
    elif shown.kind == "choice":
        picked = trials[np.arange(len(trials)), _places(sieve.rows, trials, shown)]
        values = 1.0 * (np.sort(trials) == picked[:, None])
    else:
        trials, values = _values(sieve, columns, shown)
    return sieve.data(np.sort(trials), values, shown.kind == "pairs")


def from_patterns(patterns: Any, rows: pd.DataFrame, shown: Catalogue) -> Data:
    """Take each subject's `[measurement, channel]` array, and a table that says what each row is.

    A table without subjects holds for all of them. One with subjects lists each one's rows in turn.
    """
    listed = isinstance(patterns, list | tuple)
    each = list(map(as_floats, patterns if listed else [patterns]))
    each = list(each[0]) if not listed and each[0].ndim == 3 else each
    names = rows["subject"].unique().tolist()
    if len(names) == 1 < len(each):
        names = [str(number + 1) for number in range(len(each))]
        rows = pd.concat([rows.assign(subject=name) for name in names], ignore_index=True)
    elif len(each) == 1 < len(names) and len(each[0]) == len(rows):
        each = [each[0][rows["subject"] == name] for name in names]
    sizes = rows.groupby("subject", sort=False).size().tolist()
    if [own.shape[:1] if own.ndim == 2 else own.shape for own in each] != [(n,) for n in sizes]:
        raise InputError(
            f"The table has {sizes} rows for its subjects, but the patterns have shapes "
            f"{[own.shape for own in each]}. Each needs a row for each row of the table."
        )
    arrays = dict(zip(names, each, strict=True))
    sieve = _Sieve(rows.assign(place=rows.groupby("subject").cumcount()))
    columns = sieve.locate(shown)
    places = zip(sieve.rows["subject"], sieve.rows["place"], strict=True)
    sieve.drop("unanswered", [np.isnan(arrays[name][place]).all() for name, place in places])
    place = sieve.rows["place"].to_numpy()
    return sieve.data(
        sieve.rows[columns].to_numpy(), lambda name, own: arrays[name][place[own]], False
    )


def _single(answer: str) -> str:
    """Unwrap a list of one, as PsychoPy writes a key press."""
    inner = answer[1:-1].strip("'\" ")
    return inner if answer[:1] + answer[-1:] == "[]" and inner and "," not in inner else answer


def _catch_trials(sieve: _Sieve, least: float | None, slots: int) -> None:
    rows = sieve.rows
    if "expected" not in rows or not (caught := ~rows["expected"].str.lower().isin(MISSING)).any():
        return
    answer, expected = (rows[name].str.removesuffix(".0") for name in ("answer", "expected"))
    answer = answer.replace({key: str(n + 1) for n, key in enumerate(_ARROWS.get(slots, ()))})
    right = (answer == expected)[caught].groupby(rows["subject"]).mean()
    if len(erring := right[right < 1]):
        each = ", ".join(f"subject {name} got {share:.0%} right" for name, share in erring.items())
        sieve.notes.append(f"Some missed catch trials: {each}.")
    sieve.drop("catch trials", caught)
    failed = right.index[right < (least or 0)]
    sieve.drop("from subjects who failed the catch trials", sieve.rows["subject"].isin(failed))


def _refuse(rows: pd.DataFrame, column: str, wrong: Any, wanted: str) -> None:
    if np.any(wrong):
        row = rows.iloc[int(np.argmax(wrong))]
        raise InputError(
            f"Line {row['line']} of {row['source']} has the {column} {row[column][:60]!r}. It "
            "must be "
            f"{wanted}."
        )


def _whole(cells: pd.Series) -> np.ndarray:
    return pd.to_numeric(cells.where(cells.str.fullmatch(r"\d{1,9}(\.0)?")), "coerce").to_numpy(
        float
    )


def _classes(rows: pd.DataFrame, column: str, shown: Catalogue) -> np.ndarray:
    """Read names, or numbers from 0. Keys count from 1."""
    names = {name.casefold(): index for index, name in enumerate(shown.labels or ())}
    names = {name.split(", ")[0]: index for name, index in names.items()} | names
    plain = rows[column].str.lstrip("\N{ZERO WIDTH SPACE}").str.casefold()
    first = rows["first"] if column == "answer" else pd.Series("", rows.index)
    first = first.where(~plain.str.fullmatch(r"#\d+"), "0")  # As our jsPsych page marks a number.
    counted = _whole(plain.str.removeprefix("#")) - (first == "1").to_numpy()
    by_name = plain.map(names).to_numpy(float)
    # Software that numbers its options means that number, even where a class is named by a digit.
    found = np.where(np.isnan(by_name) | ((first != "") & np.isfinite(counted)), counted, by_name)
    wanted = (
        f"a {'class' if column == 'answer' else 'channel'}'s name, or its number from 0 to "
        f"{(shown.width or 1) - 1}"
    )
    _refuse(rows, column, ~np.isin(found, range(shown.width or 0)), wanted)
    return found.astype(int)


def _places(rows: pd.DataFrame, trials: np.ndarray, shown: Catalogue) -> np.ndarray:
    """Read which stimulus was picked: by id, by arrow key, or by position."""
    answers, slots = rows["answer"], shown.slots
    named = (
        answers.map({name: shown.find(name) for name in answers.unique()}).to_numpy()[:, None]
        == trials
    )
    if named.any(axis=1).all() and (rows["first"] == "").all():
        return named.argmax(axis=1)
    counted = _whole(answers)
    first = (
        pd.to_numeric(rows["first"], "coerce").fillna(0 if (counted == 0).any() else 1).to_numpy()
    )
    arrows = answers.str.lower().map({key: place for place, key in enumerate(_ARROWS[slots])})
    found = np.where(arrows.notna(), arrows.to_numpy(float), counted - first)
    found = np.where(np.isnan(found) & named.any(axis=1), named.argmax(axis=1), found)
    wanted = f"one of that trial's stimuli, or its position from 1 to {slots}"
    _refuse(rows, "answer", ~np.isin(found, range(slots)), wanted)
    return found.astype(int)


def _values(
    sieve: _Sieve, columns: Sequence[str], shown: Catalogue
) -> tuple[np.ndarray, np.ndarray]:
    """Read one number, a JSON list of them, or a row for each channel."""
    rows = sieve.rows
    if (listed := rows["answer"].str.startswith("[")).any():
        each = [_list(answer) for answer in rows["answer"]]
        width = shown.width or len(each[int(np.argmax(listed))])
        _refuse(rows, "answer", [len(own) != width for own in each], f"a list of {width} numbers")
        return rows[columns].to_numpy(), np.array(each)
    values = as_numbers(rows, "answer").to_numpy()
    _refuse(rows, "answer", np.isinf(values), "finite")
    if shown.steps and ((rows["first"] == "1").all() or values.max() > 1):  # Keys, from 1.
        values = (values - 1) / (shown.steps - 1)
    if "channel" not in rows or rows["channel"].eq("").all():
        return rows[columns].to_numpy(), values[:, None]
    channel = _classes(rows, "channel", shown) if shown.width else pd.factorize(rows["channel"])[0]
    keys = [rows[name] for name in ("subject", "run", *columns) if name in rows]
    repeat = rows.groupby([*keys, channel]).cumcount()
    measurement = rows.groupby([*keys, repeat], sort=False).ngroup().to_numpy()
    wide = np.full((measurement.max() + 1, shown.width or channel.max() + 1), np.nan)
    wide[measurement, channel] = values
    sieve.rows = rows.iloc[np.unique(measurement, return_index=True)[1]]
    return sieve.rows[columns].to_numpy(), wide


def _list(answer: str) -> np.ndarray:
    try:
        return as_floats(json.loads(answer.replace("null", "NaN"))).ravel()
    except ValueError:
        return np.zeros(0)
