"""Building a study's ensemble."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import controversy as cv
from controversy.errors import InputError, require_choice
from controversy.models.model import require_output
from controversy.study.parts import KINDS, build
from controversy.study.schema import Study
from controversy.study.sources import Sources, short_names


def build_ensemble(study: Study, sources: Sources, default_kind: str | None) -> cv.Ensemble:
    """Load the models. A factory's ensemble brings its response and priors as defaults."""
    # A mistake in the response should not wait for the networks to load.
    stated = build("response", study.response, sources) if "kind" in study.response else None
    models: dict[str, Any] = {}
    brought = None
    for name, loaded in _load(study, sources):
        if isinstance(loaded, cv.Ensemble):
            brought, loaded = loaded, loaded.models
        own = loaded if isinstance(loaded, Mapping) else {name: loaded}
        if twice := models.keys() & own.keys():
            raise InputError(f"Two models are named {twice.pop()!r}. Rename one.")
        models |= own
    response = _response(study, sources, stated, brought and brought.response, default_kind)
    priors: Any = study.priors
    if priors is None and brought is not None and len(set(brought.priors)) > 1:
        priors = dict(zip(brought.names, brought.priors, strict=True))
    return _with_outputs(cv.Ensemble(models, response, priors), study.output)


def _load(study: Study, sources: Sources) -> list[tuple[str, Any]]:
    named = study.models
    if isinstance(named, list):
        named = dict(zip(short_names(named), named, strict=True))
    return [
        (name, sources.load(own) if isinstance(own, str) else cv.Instances(*map(sources.load, own)))
        for name, own in named.items()
    ]


def _response(
    study: Study, sources: Sources, stated: Any, brought: Any, default_kind: str | None
) -> Any:
    """Give the study's response, with what it leaves open taken from a factory's of its kind."""
    kind = next((k for k, made in KINDS["response"].items() if type(brought) is made), None)
    if kind is not None and (stated is None or type(stated) is type(brought)):
        own = {f.name: getattr(brought, f.name) for f in dataclasses.fields(brought) if f.repr}
        return build("response", {"kind": kind, **own, **study.response}, sources)
    if stated is not None:
        return stated
    if brought is not None and not study.response:
        return brought
    if default_kind is None:
        raise InputError(
            f"Say how predictions become data: --response {'|'.join(KINDS['response'])}."
        )
    return build("response", {"kind": default_kind, **study.response}, sources)


def _with_outputs(ensemble: cv.Ensemble, output: Any) -> cv.Ensemble:
    """Declare the output of the named models, or of all that do not declare their own."""
    outputs = output if isinstance(output, dict) else dict.fromkeys(ensemble.names, output)
    for name, declared in outputs.items():
        require_choice("model under `output`", name, ensemble.names)
        require_output(declared)
    return ensemble.with_entries(
        [
            dataclasses.replace(e, output=e.output or outputs.get(ensemble.names[e.hypothesis]))
            for e in ensemble.entries
        ]
    )
