"""Language models, and sentences that are made by replacing words."""

import json
import math
import re

import numpy as np
import pytest

import controversy as cv
from controversy.cli.main import main

RNG = np.random.default_rng(0)
PARTS = ["The A", "old small red happy", "cat dog bird man", "saw found chased", "food water us"]
CORPUS = [" ".join(RNG.choice(own.split()[: 2 + i % 3]) for own in PARTS) + "." for i in range(200)]
OTHER = [" ".join(RNG.choice(own.split()[::-1][: 1 + i % 4]) for own in PARTS) for i in range(200)]
NAMES = ("distilbert/distilgpt2", "distilbert/distilbert-base-uncased")


def test_kneser_ney_by_hand():
    model = cv.models.ngram(["a b", "a c", "b"], 2)
    # Six kinds of bigram end in a, b, b, c, and twice the end. Five outcomes share the discount.
    single = {
        word: (count - 0.75 + 0.75 * 4 / 5) / 6
        for word, count in zip("ab.", (1, 2, 2), strict=True)
    }
    start, middle = (1.25 + 1.5 * single["a"]) / 3, (0.25 + 1.5 * single["b"]) / 2
    end = (1.25 + 0.75 * single["."]) / 2
    assert model(np.array(["A b!"]))[0] == pytest.approx(math.log(start * middle * end))


def ngrams():
    models = {"first": cv.models.ngram(CORPUS), "second": cv.models.ngram(OTHER, 2)}
    return models, cv.Ensemble(models, cv.Choice())


def test_the_constraint_and_the_word_lists_hold():
    models, ensemble = ngrams()
    space = cv.Sentences(CORPUS, keep=["the", "a"], ban=["Bird", "red"])
    design = cv.design(ensemble, space, size=5)
    assert design.recovery.accuracy > design.baseline.accuracy
    assert design.scores["status"].count("accepted") >= 5
    for row in design.table():
        low, high = (
            models[row[k]](np.array([row["text"], row["start"]])) for k in ("lowered", "held")
        )
        assert high[0] >= high[1]
        assert (low[0] < low[1]) == (row["status"] == "accepted")
        assert row["text"].split()[0] == row["start"].split()[0]
        assert re.fullmatch(r"(\w+ ){4}\w+\.", row["text"])
        assert not re.search("bird|red", row["text"])


def test_any_function_of_sentences_is_a_model():
    def counts(letter):
        return lambda sentences: np.char.count(sentences, letter)

    ensemble = cv.Ensemble({"a": counts("a"), "o": counts("o")}, cv.Choice())
    space = cv.Sentences(["ao, oa", "aao o"], ["aaa", "aaaa", "ooo", "oooo"])
    design = cv.design(ensemble, space, size=1)
    assert ["a" in text for text in design.scores["text"]] == [False, True]


def test_models_that_never_disagree():
    first = ngrams()[0]["first"]
    ensemble = cv.Ensemble({"a": first, "b": lambda text: 2 * first(text)}, cv.Choice())
    with pytest.raises(cv.InputError, match="a and b never disagree"):
        cv.design(ensemble, cv.Sentences(CORPUS), size=1)


def test_the_commands_and_the_page(tmp_path, monkeypatch, page):
    monkeypatch.chdir(tmp_path)
    natural = [f"={own} <i>&" for own in CORPUS[:20]]
    for name, lines in {"one": CORPUS, "two": OTHER, "natural": natural, "keep": ["i"]}.items():
        (tmp_path / f"{name}.txt").write_text("\n".join(lines))
    models = ["3gram:one.txt", "2gram:two.txt", "--sentences", "natural.txt"]
    assert main(["synthesize", *models, "--keep", "keep.txt", "--size", "2", "--out", "made"]) == 0
    assert main(["recover", *models, "--design", "made", "--out", "tested"]) == 0
    made, tested = (
        json.loads((tmp_path / d / "result.json").read_text()) for d in ("made", "tested")
    )
    assert tested["recovery"]["accuracy"] == pytest.approx(made["recovery"]["accuracy"], abs=1e-4)
    page.goto((tmp_path / "made/report.html").as_uri())
    assert page.locator(".options p").all_inner_texts() == [row["text"] for row in made["stimuli"]]
    assert page.locator("mark").count() > 0


@pytest.fixture(scope="module")
def pretrained():
    pytest.importorskip("transformers", reason="needs the `pretrained` extra")
    try:
        return {name: cv.models.language(name) for name in NAMES}
    except cv.InputError as error:
        pytest.skip(f"needs pretrained weights: {error}")


def plainly(name, sentences):
    import torch
    import transformers as t

    tokeniser, masked = t.AutoTokenizer.from_pretrained(name), "bert-" in name
    network = (t.AutoModelForMaskedLM if masked else t.AutoModelForCausalLM).from_pretrained(name)
    for sentence in sentences:
        ids = tokeniser(sentence if masked else tokeniser.bos_token + sentence, return_tensors="pt")
        ids = ids["input_ids"]
        with torch.no_grad():
            if not masked:
                yield -network(ids, labels=ids).loss.item() * (ids.shape[1] - 1)
                continue
            hide = torch.eye(ids.shape[1], dtype=bool)[1:-1]
            given = torch.where(hide, tokeniser.mask_token_id, ids)
            yield -network(given, labels=torch.where(hide, ids, -100)).loss.item() * len(hide)


def test_pretrained_pairs_obey_the_constraint_under_plain_transformers(pretrained):
    space = cv.Sentences(["We left very early.", "Her octopus likes jam."])
    search = cv.Replacement(candidates=12, steps=1)
    design = cv.design(cv.Ensemble(pretrained, cv.Choice()), space, size=1, search=search)
    texts = [*design.scores["text"], design.scores["start"][0]]
    (a, b) = plain = np.array([list(plainly(name, texts)) for name in NAMES])
    assert plain[:, :2] == pytest.approx(
        np.array([design.scores[f"score_{n}"] for n in NAMES]), abs=2e-3
    )
    assert a[0] < a[2] <= a[1]
    assert b[1] < b[2] <= b[0]


def test_a_sentence_past_the_context_is_named(pretrained):
    bank = cv.Bank(["Short.", "Also short.", "word " * 600])
    with pytest.raises(cv.InputError, match=r"uncased: It takes 1 to 512 tokens.*has 602"):
        cv.design(cv.Ensemble(pretrained, cv.Choice()), bank, size=1)
