"""A saved design, as the input of another study."""

import functools
from pathlib import Path
from typing import Any

import numpy as np

import controversy as cv
from controversy.errors import InputError
from controversy.files.images import listed_images
from controversy.files.run import read_record, require_design
from controversy.files.tables import read_column
from controversy.models.stored import Stored


class Earlier:
    """Its stimuli are those that its tables still list. Its record says what they came from."""

    def __init__(self, folder: Path):
        self.folder, self.record = folder, read_record(folder)
        self.settings = self.record.get("settings", {})
        require_design(folder)
        if self.settings.get("task") in ("mad", "distort"):
            raise InputError(
                f"{folder} comes from `{self.settings['task']}`, which has no model of the answers "
                "to simulate. It can be exported, and its data compared."
            )

    @property
    def space(self) -> dict[str, Any]:
        """The table of a space that its stimuli belong to. Saved images need no generator."""
        space = self.settings.get("space", {})
        if "presentation" in space:
            frame = {"kind": "pixels", "size": space["size"], "channels": space["channels"]}
            return space["presentation"] | frame
        if space.get("kind") == "Sentences":
            return {"kind": "sentences"}
        return space | {"kind": "box"} if space.get("kind") == "Box" else {"kind": "bank"}

    @property
    def slots(self) -> int | None:
        return (
            len(self.record["stimuli"]) // self.settings["size"]
            if "size" in self.settings
            else None
        )

    @property
    def notes(self) -> list[str]:
        space, notes = self.settings.get("space", {}), []
        sorted_into_categories = "category" in next(iter(self.record.get("stimuli", ())), ())
        if sorted_into_categories or any(space.get(key) for key in ("keep", "exclude", "apart")):
            notes.append("These random sets are free of the design's constraints.")
        if any("logits scaled" in about for about in self.settings.get("encoders", {}).values()):
            notes.append("The design's models were calibrated. These are too only with --examples.")
        return notes

    def chosen(self, space: Any, ensemble: cv.Ensemble) -> Any:
        """Give its bank rows, points or images, in the order of its trials."""
        column = functools.partial(read_column, self.folder / "design.csv")
        if isinstance(space, cv.Bank):
            self._require_same_bank(space, ensemble)
            listed = np.array(column("index", int))
        elif isinstance(space, cv.Box):
            listed = np.transpose([column(name, float) for name in space.names])
        elif isinstance(space, cv.Sentences):
            texts = {row["stimulus"]: row["text"] for row in self.record["stimuli"]}
            listed = np.array(column("stimulus", texts.__getitem__))
            return self._by_trial(listed, ensemble.response.slots)
        else:
            listed = np.array(column("file", str))
        listed = self._by_trial(listed, ensemble.response.slots)
        return listed_images(self.folder, listed.tolist()) if listed.dtype.kind == "U" else listed

    def _by_trial(self, listed: np.ndarray, slots: int) -> np.ndarray:
        trials = self.folder / "trials.csv"
        made = self.slots or slots
        if made != slots:
            raise InputError(
                f"The design's trials each hold {made} stimuli, but this response's hold {slots}. "
                "Give the response that it was made for, with its --options or --pairs."
            )
        if slots == 1:
            return listed
        places = {
            name: i
            for i, name in enumerate(read_column(self.folder / "design.csv", "stimulus", str))
        }
        names = np.ravel([read_column(trials, f"stimulus_{n + 1}", str) for n in range(slots)], "F")
        for name in names.tolist():
            if name not in places:
                raise InputError(
                    f"{trials} lists {name}, but design.csv does not. Delete that trial."
                )
        return listed[[places[name] for name in names]]

    def _require_same_bank(self, bank: cv.Bank, ensemble: cv.Ensemble) -> None:
        tables = [
            entry.model.array for entry in ensemble.entries if isinstance(entry.model, Stored)
        ]
        sizes = [len(own) for own in (*tables, bank.stimuli) if own is not None]
        if sizes and (before := self.settings.get("bank")) not in (None, sizes[0]):
            raise InputError(
                f"The design was chosen from the bank of {before:,} stimuli, but these models "
                f"describe {sizes[0]:,}. Its rows only make sense in the same bank."
            )
        names = bank.names
        for row in self.record.get("stimuli", ()) if len(names) else ():
            was = row.get("source", row.get("text"))
            if was is not None and was != names[row["index"]]:
                raise InputError(
                    f"Row {row['index']} of the design's bank was {was!r}, but it is now "
                    f"{names[row['index']]!r}. Give the stimuli as they were, in the same order."
                )
