"""An n-gram language model."""

import collections
import math
from collections.abc import Iterable, Sequence

import numpy as np

from controversy.errors import InputError, require_count
from controversy.models.model import Model
from controversy.words import WORD

_START, _END = "<s>", "</s>"
_DISCOUNT = 0.75


def ngram(corpus: Iterable[str], order: int = 3) -> Model:
    """Fit a model that gives each sentence's log probability, its end included.

    Smoothing is interpolated Kneser-Ney with a discount of 0.75. Case and punctuation are ignored,
    and all unseen words count as one.

    Args:
        corpus: Sentences.
        order: 2 for bigrams, 3 for trigrams, and so on.

    Example:
        >>> model = cv.models.ngram(["the cat sat", "the dog sat"], 2)
        >>> bool(np.diff(model(np.array(["sat cat the", "the cat sat"]))) > 0)
        True
    """
    require_count("order", order, most=8)
    if isinstance(corpus, str):
        raise InputError("The corpus must be a list of sentences. cv.read_lines reads a file.")
    return Model(_KneserNey(corpus, order), runs="numpy")


class _KneserNey:
    def __init__(self, corpus: Iterable[str], order: int):
        self._order = order
        grams = collections.Counter(gram for own in corpus for gram in self._grams(_words(own)))
        self.vocabulary = {gram[-1] for gram in grams} - {_END}
        if not self.vocabulary:
            raise InputError("The corpus has no words.")
        following: dict[tuple[str, ...], dict[str, int]] = collections.defaultdict(dict)
        for _ in range(order):
            for gram, count in grams.items():
                following[gram[:-1]][gram[-1]] = count
            # A shorter gram counts the different words that come before it.
            grams = collections.Counter(gram[1:] for gram in grams)
        self._contexts = {key: (own, sum(own.values())) for key, own in following.items()}

    def __call__(self, sentences: np.ndarray) -> np.ndarray:
        if sentences.dtype.kind != "U":
            raise InputError("It reads text, so its stimuli must be a list of sentences.")
        return np.array([sum(map(self._log, self._grams(_words(own)))) for own in sentences])

    def suggest(self, before: str, after: str, words: Sequence[str]) -> np.ndarray:
        """Rate each word for a gap, by the grams that it would end and begin."""
        left = (*[_START] * self._order, *_words(before))[::-1][: self._order - 1][::-1]
        right, each = [*_words(after), _END][0], [word.casefold() for word in words]
        return np.array([self._log((*left, word)) + self._log((word, right)) for word in each])

    def _grams(self, words: Sequence[str]) -> list[tuple[str, ...]]:
        padded = (*[_START] * (self._order - 1), *words, _END)
        return [padded[start : start + self._order] for start in range(len(words) + 1)]

    def _log(self, gram: tuple[str, ...]) -> float:
        probability = 1 / (len(self.vocabulary) + 2)  # With the end, and any unseen word.
        for start in reversed(range(len(gram))):
            if (known := self._contexts.get(gram[start:-1])) is None:
                break
            counts, total = known
            own = max(counts.get(gram[-1], 0) - _DISCOUNT, 0)
            probability = (own + _DISCOUNT * len(counts) * probability) / total
        return math.log(probability)


def _words(text: str) -> list[str]:
    return WORD.findall(text.casefold())
