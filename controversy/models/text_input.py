"""How a model wants its sentences."""

from collections.abc import Callable
from typing import Any

import equinox as eqx
import numpy as np
from jaxtyping import Int

from controversy.errors import InputError

Tokens = Int[np.ndarray, "sentence 2 token"]
"""Each sentence's token ids, and then 1 for each real token and 0 for padding."""


class TextInput(eqx.Module):
    """Turns sentences into padded tokens. A sentence that the model cannot take whole is refused.

    Attributes:
        tokenise: From a list of sentences to a list of ids for each.
        longest: The most tokens that the model takes.
        padding: The id that fills a short sentence's row.
        fixed: Whether every row must be `longest` long.
    """

    tokenise: Callable[[list[str]], Any] = eqx.field(repr=False)
    longest: int
    padding: int = 0
    fixed: bool = False

    def __call__(self, stimuli: Any) -> Tokens:
        sentences = np.asarray(stimuli)
        if sentences.dtype.kind != "U" or sentences.ndim != 1:
            raise InputError("It reads text, so its stimuli must be a list of sentences.")
        each = self.tokenise(sentences.tolist())
        for sentence, ids in zip(sentences.tolist(), each, strict=True):
            if not 0 < len(ids) <= self.longest:
                raise InputError(
                    f"It takes 1 to {self.longest} tokens, but the sentence that starts "
                    f"{sentence[:40]!r} has {len(ids)}. Shorten or remove that sentence."
                )
        # Few distinct lengths mean few compilations.
        length = self.longest if self.fixed else min(-(-max(map(len, each)) // 8) * 8, self.longest)
        tokens = np.zeros((len(each), 2, length), np.int32)
        tokens[:, 0] = self.padding
        for row, ids in zip(tokens, each, strict=True):
            row[0, : len(ids)], row[1, : len(ids)] = ids, 1
        return tokens
