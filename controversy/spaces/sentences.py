"""Sentences that differ from natural ones by replaced words."""

import dataclasses
import functools
import re
from collections.abc import Collection, Sequence
from typing import Any, ClassVar

import jax
import numpy as np
from jaxtyping import PRNGKeyArray

from controversy.errors import InputError
from controversy.words import WORD


@dataclasses.dataclass(frozen=True, eq=False)
class Sentences:
    """Text, searched by replacing one word at a time. Punctuation and length stay as they are.

    Args:
        natural: Ordinary sentences. Searches start from them, and random pairs are drawn from them.
        vocabulary: The words that may be put in. By default those that every model with a
            vocabulary knows whole, and otherwise those in `natural`.
        keep: Words that are never replaced.
        ban: Words that never appear. A sentence that has one is not started from.

    Example:
        >>> cv.Sentences(["The cat sat."], ["dog", "rat"], ban=["rat"]).words([])
        ['dog']
    """

    natural: Sequence[str] = dataclasses.field(repr=False)
    vocabulary: Sequence[str] | None = None
    _: dataclasses.KW_ONLY
    keep: Sequence[str] = ()
    ban: Sequence[str] = ()

    runs: ClassVar[str] = "numpy"
    shape: ClassVar[tuple[int, ...]] = ()
    varies: ClassVar[bool] = False
    references: ClassVar[int] = 2

    def __post_init__(self) -> None:
        for name in ("natural", "vocabulary", "keep", "ban"):
            given = getattr(self, name)
            items = [] if given is None else list(given)
            if isinstance(given, str) or not all(isinstance(item, str) for item in items):
                raise InputError(f"`{name}` must be a list of texts. cv.read_lines reads a file.")
            if name != "natural" and (odd := [i for i in items if not WORD.fullmatch(i)]):
                raise InputError(f"`{name}` holds {odd[0]!r}, which is not one word.")
            object.__setattr__(self, name, given if given is None else list(map(str, items)))
        if len(self.natural) < 1 or not self.starts:
            raise InputError(
                "No natural sentence has a word that may be replaced and none that is banned. "
                "Give more sentences, or shorten `keep` or `ban`."
            )

    @functools.cached_property
    def starts(self) -> list[str]:
        banned = _folded(self.ban)
        return [
            sentence
            for sentence in dict.fromkeys(self.natural)
            if self.places(sentence) and banned.isdisjoint(_pieces(sentence))
        ]

    def words(self, known: Sequence[Collection[str]]) -> list[str]:
        """Give the vocabulary. `known` has each model's own."""
        words: Collection[str] | None = self.vocabulary
        if words is None and known:
            words = set(known[0]).intersection(*known)
        if words is None:
            every = {word for sentence in self.natural for word in WORD.findall(sentence)}
            inner = {word for sentence in self.natural for word in WORD.findall(sentence)[1:]}
            words = {word if word in inner else word.lower() for word in every}
        banned = _folded(self.ban)
        if not (left := sorted({word for word in words if banned.isdisjoint(_pieces(word))})):
            raise InputError("No word is left to put in. Give a vocabulary, or shorten `ban`.")
        return left

    def places(self, sentence: str) -> list[int]:
        """Give the positions of the words that may be replaced."""
        return [i for i, w in enumerate(WORD.findall(sentence)) if w.casefold() not in self._kept]

    @functools.cached_property
    def _kept(self) -> set[str]:
        return _folded(self.keep)

    def around(self, sentence: str, place: int) -> tuple[str, str]:
        """Give the text before and after a word."""
        start, end = list(WORD.finditer(sentence))[place].span()
        return sentence[:start], sentence[end:]

    def propose(self, sentence: str, place: int, words: Sequence[str]) -> list[str]:
        """Put each word at a place, unless the sentence has it already."""
        (before, after), present = self.around(sentence, place), _folded(WORD.findall(sentence))
        capital = place == 0 and sentence[len(before)].isupper()
        return [
            before + (word[0].upper() + word[1:] if capital else word) + after
            for word in words
            if word.casefold() not in present
        ]

    def render(self, sentences: Any) -> Any:
        return sentences

    def sample(self, key: PRNGKeyArray, count: int) -> np.ndarray:
        """Draw natural sentences with one word replaced at random."""
        rng, words = np.random.default_rng(np.asarray(jax.random.key_data(key))), self.words([])
        starts = [self.starts[row] for row in rng.integers(len(self.starts), size=count)]
        sides = [self.around(own, self.places(own)[-1]) for own in starts]
        return np.array([words[rng.integers(len(words))].join(own) for own in sides])


def _folded(words: Sequence[str]) -> set[str]:
    return {word.casefold() for word in words}


def _pieces(text: str) -> set[str]:
    """Give the words, and the parts of possessives and compounds."""
    return _folded([*WORD.findall(text), *re.findall(r"\w+", text)])
