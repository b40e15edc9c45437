"""Everything that is settled and checked before a search or a simulation starts."""

import dataclasses
import itertools
from collections.abc import Sequence
from typing import Any

import equinox as eqx
import jax
import numpy as np

from controversy.errors import InputError
from controversy.models.ensemble import Ensemble
from controversy.models.image_input import ImageInput
from controversy.models.probe import check_predictions, probe
from controversy.roster import Predictions, Roster
from controversy.seeds import Stream, key_from, rng_for
from controversy.spaces.bank import Bank, Rows
from controversy.spaces.pixels import Pixels


@dataclasses.dataclass(frozen=True, eq=False)
class Setup:
    """A probed ensemble, its space, and the reference stimuli that random sets come from.

    Attributes:
        stimuli: The reference, if it is more than stored predictions.
        tables: Each source's predictions for the reference.
        reference: Says in words what the reference is.
        open_noise: Whether the response's noise is only a placeholder.
    """

    ensemble: Ensemble
    space: Any
    roster: Roster
    stimuli: Rows | np.ndarray | None
    tables: Sequence[np.ndarray]
    reference: str
    open_noise: bool
    seed: int

    @property
    def response(self) -> Any:
        return self.ensemble.response

    @property
    def width(self) -> int:
        """The number of channels or classes that the first model predicts."""
        return jax.eval_shape(self.roster.sources[0].expand, self.tables[0][:1]).shape[-1]

    @property
    def selects(self) -> bool:
        return isinstance(self.space, Bank)


def prepare(ensemble: Ensemble, space: Any, count: int, reference: Any, seed: int) -> Setup:
    """Probe the models, predict the reference, and find pairs that nothing separates.

    Args:
        ensemble: As the user gave it.
        space: A bank or a continuous space.
        count: How many stimuli a set will hold.
        reference: The user's ordinary stimuli, for a continuous space.
        seed: Fixes every draw.
    """
    open_noise = getattr(ensemble.response, "noise", 1) is None
    if open_noise:
        ensemble = ensemble.with_response(ensemble.response.with_noise(1.0))
    rng = rng_for(seed, Stream.REFERENCE)
    stimuli: Rows | np.ndarray | None
    if isinstance(space, Bank):
        space = dataclasses.replace(space, stimuli=framed(space.stimuli, *ensemble.frame))
        ensemble, stimuli = _for_bank(ensemble, space, reference)
        samples = None
    else:
        space = _for_synthesis(ensemble, space)
        wanted = max(space.references, 2 * count) if reference is None else 8
        stimuli = samples = np.asarray(_sample(space, key_from(rng), wanted))
        ensemble = probe(ensemble, samples[:2])
        if reference is not None:
            most = max(128, 2 * count, 16 * ensemble.batch(samples.shape[1:]))
            stimuli = as_stimuli(space, reference, rng, most)
    roster = ensemble.roster(rng_for(seed, Stream.PRIOR))
    tables = ensemble.tabulate(stimuli)
    check_predictions(ensemble, roster, tables)
    rows = len(tables[0])
    if samples is None:
        if space.stimuli is not None and len(space.stimuli) != rows:
            raise InputError(
                f"There are {len(space.stimuli)} stimuli but {ensemble.entries[0].name} has {rows} "
                "rows. Each row must belong to one stimulus, in the same order."
            )
        described = f"the bank of {rows:,} stimuli"
    else:
        kind = "random samples of the space" if reference is None else "reference stimuli"
        described = f"{rows:,} {kind}"
    alike = _alike(ensemble.response, roster, tables)
    if alike and samples is not None and reference is not None:
        alike &= _alike(ensemble.response, roster, ensemble.tabulate(samples))
    roster = dataclasses.replace(roster, inseparable=tuple(sorted(alike)))
    return Setup(ensemble, space, roster, stimuli, tables, described, open_noise, seed)


def as_stimuli(
    space: Any, given: Any, rng: np.random.Generator | None = None, most: int = 0
) -> np.ndarray:
    """Bring a user's stimuli, or at most `most` random ones, into a continuous space's form."""
    rows = Rows(framed(given, space.size, space.channels) if isinstance(space, Pixels) else given)
    picks = np.arange(len(rows))
    if rng is not None and len(rows) > most:
        picks = np.sort(rng.choice(picks, most, replace=False))
    stimuli = rows[picks].astype(np.float32)
    if not np.isfinite(stimuli).all():
        raise InputError("The given stimuli hold NaN or infinity. Remove those stimuli.")
    if isinstance(space, Pixels):
        _require_unit_range(stimuli)
        fit = ImageInput(space.size, space.channels)
        return np.asarray(space.finish(fit(stimuli[..., None] if stimuli.ndim == 3 else stimuli)))
    shape = jax.eval_shape(lambda: space.sample(jax.random.key(0), 1)).shape[1:]
    if stimuli[0].size != np.prod(shape):
        raise InputError(
            f"The given stimuli have shape {stimuli.shape[1:]} each, but the space's have {shape}."
        )
    return stimuli.reshape(-1, *shape)


def framed(stimuli: Any, size: tuple[int, int] | None, channels: int | None) -> Any:
    """Have image files cropped once, to the frame that every model then sees."""
    return stimuli.framed(size, channels) if hasattr(stimuli, "framed") else stimuli


def _require_unit_range(images: np.ndarray) -> None:
    if images.min() < 0 or images.max() > 1:
        raise InputError(
            f"The images run from {images.min():g} to {images.max():g}. Give them from 0 to 1, or "
            "as uint8; each model's own normalisation is applied for you."
        )


def _for_bank(ensemble: Ensemble, bank: Bank, reference: Any) -> tuple[Ensemble, Rows | None]:
    if reference is not None:
        raise InputError("A bank is its own reference. Leave out `reference`.")
    if not ensemble.runnable:
        return probe(ensemble, np.empty(0)), None
    if (rows := bank.rows) is None:
        raise InputError(
            f"Model {next(iter(ensemble.runnable))} needs stimuli to run on. Give them to the "
            "bank: cv.Bank(stimuli), or --images PATH."
        )
    if any(model.input is not None for model in ensemble.runnable.values()):
        _require_unit_range(rows[:: max(1, len(rows) // 16)])
    return probe(ensemble, rows[:2]), rows


def _for_synthesis(ensemble: Ensemble, space: Any) -> Any:
    if isinstance(space, type) or not hasattr(space, "render"):
        raise InputError(f"{space!r} is not a space. Use cv.Bank(), cv.Box(...) or cv.Pixels().")
    for entry in ensemble.entries:
        if entry.name not in ensemble.runnable:
            raise InputError(
                f"Model {entry.name} is a stored array, so it cannot respond to new stimuli. "
                "Select from a bank, or give the model itself."
            )
    return space.fitted(*ensemble.frame) if isinstance(space, Pixels) else space


@eqx.filter_jit
def _sample(space: Any, key: jax.Array, count: int) -> jax.Array:
    return space.sample(key, count)


def _alike(response: Any, roster: Roster, tables: Sequence[np.ndarray]) -> set[tuple[int, int]]:
    """Find the pairs of hypotheses that predict the same on every row, up to rounding."""
    members = [np.flatnonzero(shares) for shares in roster.generating.T]
    pairs = {
        (a, b)
        for a, b in itertools.combinations(range(len(members)), 2)
        if len(members[a]) == len(members[b])
    }
    step = max(
        1, 2**19 // sum(t[0].size * s.members for t, s in zip(tables, roster.sources, strict=True))
    )
    for start in range(0, len(tables[0]), step):
        if pairs:
            each = jax.device_get(
                _comparable(response, roster, [t[start : start + step] for t in tables])
            )
            pairs = {(a, b) for a, b in pairs if _same(each[a], each[b])}
    return pairs


@eqx.filter_jit
def _comparable(response: Any, roster: Roster, predictions: Predictions) -> list[Any]:
    """Give what each hypothesis predicts, in the response's own terms if it has any."""
    if hasattr(response, "parameters"):
        parameters = response.parameters(predictions, roster)
        return [[parameters[:, np.flatnonzero(shares)]] for shares in roster.generating.T]
    sources = list(zip(roster.sources, predictions, strict=True))
    return [
        [s.expand(p) for s, p in sources if s.hypothesis == h] for h in range(len(roster.names))
    ]


def _same(first: list[np.ndarray], second: list[np.ndarray]) -> bool:
    return [a.shape for a in first] == [b.shape for b in second] and all(
        np.allclose(a, b, rtol=3e-7, atol=1e-5 * a.std())
        for a, b in zip(first, second, strict=True)
    )
