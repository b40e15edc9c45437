"""Each fault is refused before the search starts, with its cause and a remedy."""

import jax.numpy as jnp
import numpy as np
import pytest

import controversy as cv

GOOD = np.random.default_rng(0).dirichlet(np.ones(3), 10)
OTHER = GOOD[::-1]


def spoilt(value):
    table = OTHER.copy()
    table[7, 1] = value
    return table


def select(b, response=None, **options):
    ensemble = cv.Ensemble({"a": GOOD, "b": b}, response or cv.Gaussian(1.0))
    return cv.design(ensemble, **{"size": 2} | options)


def synthesize(b, objective=None, **options):
    a = cv.models.function(
        lambda x: x[:, 0, 0], output="logits", labels=["cat", "crane", "crane, hoist"]
    )
    return cv.design(
        cv.Ensemble({"a": a, "b": b}, cv.Categorical()), cv.Pixels(4), objective, **options
    )


def corner(images):
    return images[:, 1, 1] - 1


def classes(*pair):
    return synthesize(corner, cv.ClassPair([pair]))


FAULTS = {
    "b has 3 rows but a has 10.*may need transposing": lambda: select(OTHER.T),
    "b predicts 2 channels but a predicts 3": lambda: select(OTHER[:, :2]),
    "b predicts NaN for stimulus 7.*drop": lambda: select(spoilt(np.nan)),
    "b predicts -inf for stimulus 7": lambda: select(spoilt(-np.inf)),
    r"b predicts a negative rate \(-1\) for stimulus 7.*rectify": lambda: select(
        spoilt(-1), cv.Poisson()
    ),
    "Row 7 of b is not a set of probabilities.*logits": lambda: select(spoilt(2), cv.Categorical()),
    "Row 7 of b runs from .* to 2.*logits": lambda: select(spoilt(2), cv.Bernoulli()),
    "needs 11 stimuli but the bank has only 10.*replace": lambda: select(OTHER, size=11),
    "size must be a whole number": lambda: select(OTHER, size=0),
    "seed must be a whole number": lambda: select(OTHER, seed=-1),
    "No stimulus separates a and b": lambda: select(GOOD.copy()),
    "Model b: It holds <U": lambda: select("resnet"),
    "Model b: It has masked values": lambda: select(np.ma.masked_less(OTHER, 0.1)),
    "b needs stimuli to run on": lambda: select(jnp.sin),
    "There are 4 stimuli but a has 10 rows": lambda: select(OTHER, space=cv.Bank(np.ones((4, 2)))),
    "images run from 255 to 255": lambda: select(
        cv.models.function(corner, input=cv.models.ImageInput()),
        space=cv.Bank(np.full((10, 2, 2, 3), 255.0)),
    ),
    "a is a stored array.*Select from a bank": lambda: select(OTHER, space=cv.Box(0, 1)),
    "Gradient cannot search a Bank.* Use Exchange": lambda: select(OTHER, search=cv.Gradient()),
    "ClassPair needs a response.*Categorical": lambda: select(
        OTHER, objective=cv.ClassPair([(0, 1)])
    ),
    "Unknown model for `truth` 'c'": lambda: select(OTHER, objective=cv.Divergence(truth="c")),
    r"noise has shape \(2,\) but a predicts 3": lambda: select(OTHER, cv.Gaussian([1, 2])),
    "Every noise SD must be finite and above 0": lambda: cv.Gaussian(0),
    "not positive definite.*shrink": lambda: cv.Gaussian(np.ones((2, 2))),
    "not a finite, symmetric covariance": lambda: cv.Gaussian([[1, 0.5], [0, 1]]),
    "lapse must be a number from 0": lambda: cv.Categorical(lapse=5),
    "repeats must be a whole number": lambda: cv.Poisson(repeats=1.5),
    "low below high": lambda: cv.Box(1, 0),
    "jitter of 9 px is too much": lambda: cv.Pixels(16, presentation=cv.Presentation(9)),
    "needs a prior, or finite bounds": lambda: cv.Parametric(jnp.add),
    "2 priors for 1 models": lambda: cv.Ensemble({"a": GOOD}, cv.Poisson(), [1, 1]),
    "Unknown model in the priors 'c'": lambda: cv.Ensemble({"a": GOOD}, cv.Poisson(), {"c": 1}),
    "takes at least two": lambda: cv.design(cv.Ensemble({"a": GOOD}, cv.Poisson())),
    "is not a response": lambda: cv.Ensemble({"a": GOOD}, "gaussian"),
    "Row 10 is asked for, but the bank has rows 0 to 9": lambda: cv.recover(
        cv.Ensemble({"a": GOOD, "b": OTHER}, cv.Poisson()), [10]
    ),
    "b is a black box, so it has no gradient.*Evolution": lambda: synthesize(
        lambda x: corner(np.asarray(x))
    ),
    "b has no gradient.*Evolution": lambda: synthesize(lambda x: corner(jnp.round(9 * x)) - 9),
    "Model b: .*must return a row for each": lambda: synthesize(lambda x: x.sum()),
    "Model b: Its prediction .* changes": lambda: synthesize(lambda x: corner(x - x.mean(axis=0))),
    r"Model b failed \(IndexError": lambda: synthesize(lambda x: x[0, 0, 0, 0, 0]),
    "name different classes": lambda: synthesize(cv.models.function(corner, labels="xyz")),
    "Exchange cannot search a Pixels": lambda: synthesize(corner, search=cv.Exchange()),
    "Unknown class 3: the models have classes 0 to 2": lambda: classes(0, 3),
    "Unknown class 'cats'. Did you mean 'cat'": lambda: classes("cats", 1),
    "'crane' is ambiguous": lambda: classes("cat", "crane"),
    "Class 2 is paired with itself": lambda: classes("hoist", 2),
    "size is 5, but .* make 1": lambda: synthesize(corner, cv.ClassPair([(0, 1)]), size=5),
}


@pytest.mark.parametrize("message", FAULTS)
def test_refused_before_the_search(message, monkeypatch):
    for search in (cv.Exchange, cv.Gradient, cv.Evolution):
        monkeypatch.setattr(search, "step", lambda *_: pytest.fail("the search started"))
    with pytest.raises(cv.InputError, match=message):
        FAULTS[message]()
