"""Scoring sentences with a PyTorch language model, in batches."""

import abc
import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
import torch

from controversy.errors import InputError
from controversy.models.text_input import TextInput

_TOKENS_AT_ONCE = 1024


class Question(NamedTuple):
    """A row of tokens, and the places at which its predictions are wanted."""

    tokens: list[int]
    places: Sequence[int]


class _Scorer(abc.ABC):
    cached = True
    rounding = 2e-3
    """More than a score changes with the batch that it is computed in."""

    def __init__(self, network: Any, tokeniser: Any, longest: int):
        self._device = "cuda" if jax.default_backend() == "gpu" else "cpu"
        self._network = network.float().eval().requires_grad_(False).to(self._device)
        self._tokeniser, self._longest = tokeniser, longest
        self._pieces: dict[str, int] = {}

    @abc.abstractmethod
    def _encode(self, sentences: list[str]) -> list[list[int]]: ...

    @abc.abstractmethod
    def _questions(self, tokens: list[int]) -> list[tuple[Question, list[int]]]:
        """Give what to ask about a sentence, with the answers whose log probabilities add up."""

    @abc.abstractmethod
    def _gap(self, before: str, after: str) -> Question: ...

    def __call__(self, sentences: np.ndarray) -> np.ndarray:
        padded = TextInput(self._encode, self._longest)(sentences)
        asked = [
            (row, *own)
            for row, (tokens, real) in enumerate(padded)
            for own in self._questions(tokens[: real.sum()].tolist())
        ]
        totals = np.zeros(len(padded))
        # Rows of one length go together, so nothing is padded.
        asked.sort(key=lambda own: len(own[1].tokens))
        for length, group in itertools.groupby(asked, lambda own: len(own[1].tokens)):
            alike, step = list(group), max(1, _TOKENS_AT_ONCE // length)
            for start in range(0, len(alike), step):
                rows, questions, answers = zip(*alike[start : start + step], strict=True)
                logits, which = self._logits(questions)
                picked = logits[which, list(itertools.chain(*answers))] - logits.logsumexp(1)[which]
                np.add.at(totals, np.repeat(rows, list(map(len, answers))), picked.cpu().numpy())
        return totals

    def fits(self, sentence: str) -> bool:
        return len(self._encode([sentence])[0]) <= self._longest

    def suggest(self, before: str, after: str, words: Sequence[str]) -> np.ndarray:
        """Rate each word for a gap, by the logit of its first token."""
        first = not any(map(str.isalnum, before))
        spelt = [word[0].upper() + word[1:] if first else f" {word}" for word in words]
        if new := [word for word in spelt if word not in self._pieces]:
            pieces = (own[0] if own else 0 for own in self._plain(new))
            self._pieces |= dict(zip(new, pieces, strict=True))
        logits = self._logits([self._gap(before, after)])[0][0].cpu().numpy()
        return logits[[self._pieces[word] for word in spelt]]

    @functools.cached_property
    def vocabulary(self) -> set[str]:
        """The lower-case words that are one token each."""
        texts = self._tokeniser.batch_decode([[index] for index in range(len(self._tokeniser))])
        words = sorted(
            {text.strip() for text in texts if text.strip().isalpha() and text.islower()}
        )
        pieces = self._plain([f" {word}" for word in words])
        return {
            word
            for word, own in zip(words, pieces, strict=True)
            if len(own) == 1 and (len(word) > 2 or word in _SHORT_WORDS)
        }

    def identity(self) -> Iterator[str | np.ndarray]:
        yield f"{type(self).__name__} {self._network!r}"
        yield from (tensor.cpu().numpy() for tensor in self._network.parameters())

    def _plain(self, texts: list[str]) -> list[list[int]]:
        return self._tokeniser(texts, add_special_tokens=False, verbose=False)["input_ids"]

    def _asked(self, questions: Sequence[Question]) -> list[Any]:
        """Give a key for each prediction. Equal keys have equal predictions."""
        return [(row, place) for row, own in enumerate(questions) for place in own.places]

    @torch.inference_mode()
    def _logits(self, questions: Sequence[Question]) -> tuple[torch.Tensor, list[int]]:
        """Give the distinct predictions, and which of them answers each place in turn."""
        keys = self._asked(questions)
        where = dict(zip(keys, _Scorer._asked(self, questions), strict=True))
        rows, places = map(list, zip(*where.values(), strict=True))
        tokens = torch.tensor([own.tokens for own in questions], device=self._device)
        # The last layer is as large as the rest together, so it gets only the places that count.
        last = self._network.get_output_embeddings()
        with last.register_forward_pre_hook(lambda _, given: (given[0][rows, places][None],)):
            logits = self._network(input_ids=tokens, attention_mask=torch.ones_like(tokens)).logits
        order = {key: index for index, key in enumerate(where)}
        return logits[0], [order[key] for key in keys]


_SHORT_WORDS = frozenset(
    "a am an as at be by do go he if in is it me my no of on or so to up us we".split()  # noqa: SIM905
)


class Causal(_Scorer):
    def _encode(self, sentences: list[str]) -> list[list[int]]:
        begin = self._tokeniser.bos_token_id
        if (begin := self._tokeniser.eos_token_id if begin is None else begin) is None:
            raise InputError("It has no token that begins a text, so a first word has no score.")
        return [[begin, *own] for own in self._plain(sentences)]

    def _questions(self, tokens: list[int]) -> list[tuple[Question, list[int]]]:
        return [(Question(tokens[:-1], range(len(tokens) - 1)), tokens[1:])] * (len(tokens) > 1)

    def _gap(self, before: str, after: str) -> Question:
        tokens = self._encode([before.rstrip()])[0]
        return Question(tokens, [len(tokens) - 1])

    def _asked(self, questions: Sequence[Question]) -> list[Any]:
        # Candidates share the words before the gap, and so the predictions there.
        return [tuple(own.tokens[: place + 1]) for own in questions for place in own.places]


class Masked(_Scorer):
    def _encode(self, sentences: list[str]) -> list[list[int]]:
        return self._tokeniser(sentences, verbose=False)["input_ids"]

    def _questions(self, tokens: list[int]) -> list[tuple[Question, list[int]]]:
        own = self._tokeniser
        framing = {own.cls_token_id, own.sep_token_id, own.bos_token_id, own.eos_token_id}
        return [
            (Question([*tokens[:at], own.mask_token_id, *tokens[at + 1 :]], [at]), [token])
            for at, token in enumerate(tokens)
            if token not in framing
        ]

    def _gap(self, before: str, after: str) -> Question:
        tokens = self._encode([f"{before}{self._tokeniser.mask_token}{after}"])[0][: self._longest]
        mask = self._tokeniser.mask_token_id
        return Question(tokens, [tokens.index(mask) if mask in tokens else 0])
