"""Sentence pairs for distilgpt2 against DistilBERT, beside scoring candidates one at a time.

The rival is the same search with the same candidates. Only its scorer differs: plain transformers
code that takes one sentence a call, with all of a sentence's masks in one batch.
"""

import time

import numpy as np
import torch
import transformers
from common import describe_machine

import controversy as cv

NAMES = {"distilgpt2": "distilbert/distilgpt2", "distilbert": "distilbert/distilbert-base-uncased"}
NATURAL = [
    "She left her keys on the kitchen table.",
    "Nobody expected the meeting to last so long.",
    "We should probably leave before it gets dark.",
]


class OneAtATime:
    def __init__(self, name: str, batched: cv.models.Model):
        self.masked = "bert-" in name
        kind = (
            transformers.AutoModelForMaskedLM if self.masked else transformers.AutoModelForCausalLM
        )
        self.network = kind.from_pretrained(name)
        self.tokeniser = transformers.AutoTokenizer.from_pretrained(name)
        self.suggest, self.vocabulary = batched.apply.suggest, batched.apply.vocabulary

    def __call__(self, sentences: np.ndarray) -> np.ndarray:
        return np.array([self.score(own) for own in sentences.tolist()])

    @torch.inference_mode()
    def score(self, sentence: str) -> float:
        text = sentence if self.masked else self.tokeniser.bos_token + sentence
        ids = self.tokeniser(text, return_tensors="pt")["input_ids"]
        if not self.masked:
            return -self.network(ids, labels=ids).loss.item() * (ids.shape[1] - 1)
        hide = torch.eye(ids.shape[1], dtype=bool)[1:-1]
        logits = self.network(torch.where(hide, self.tokeniser.mask_token_id, ids)).logits[hide]
        return -torch.nn.functional.cross_entropy(logits, ids[0, 1:-1], reduction="sum").item()


def race(ours: dict, plain: dict, size: int) -> None:
    spent, designs = [], []
    for models in (ours, plain):
        start = time.perf_counter()
        ensemble, search = cv.Ensemble(models, cv.Choice()), cv.Replacement(steps=1)
        designs.append(cv.design(ensemble, cv.Sentences(NATURAL), size=size, search=search))
        spent.append(time.perf_counter() - start)
    print(f"{[*ours]}: {spent[0]:.1f} s against {spent[1]:.1f} s, {spent[1] / spent[0]:.1f}x")
    print("  the same sentences:", designs[0].scores["text"] == designs[1].scores["text"])
    for row in designs[0].table():
        both = np.array([row["text"], row["start"]])
        low, held = (-np.diff(plain[row[key]](both)).item() for key in ("lowered", "held"))
        print(f"  {row['lowered']} {low:+.1f}, {row['held']} {held:+.2f}: {row['text']}")


if __name__ == "__main__":
    describe_machine("torch", "transformers")
    NAMES["gpt2"] = "openai-community/gpt2"
    ours = {short: cv.models.language(name) for short, name in NAMES.items()}
    plain = {own: cv.models.black_box(OneAtATime(NAMES[own], model)) for own, model in ours.items()}
    toy = {
        "a": lambda text: np.char.count(text, "t") / 1,
        "b": lambda text: np.char.count(text, "e") / 1,
    }
    cv.design(cv.Ensemble(toy, cv.Choice()), cv.Sentences(NATURAL), size=1)  # Compiles for both.
    for pair in (("distilgpt2", "gpt2"), ("distilgpt2", "distilbert")):
        race(*({name: each[name] for name in pair} for each in (ours, plain)), 1)
