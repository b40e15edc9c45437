"""What a study may say."""

from pathlib import Path
from typing import Any, ClassVar, Literal, Self

import pydantic

from controversy.errors import InputError, require_choice, unknown
from controversy.files.run import require_design
from controversy.files.toml import read_toml
from controversy.study.inherit import inherited
from controversy.study.sources import Sources, is_code, names_a_file


class Request(pydantic.BaseModel):
    """A whole request, as plain data."""

    model_config = pydantic.ConfigDict(extra="forbid", frozen=True, strict=True)

    seed: int = 0

    files: ClassVar[tuple[str, ...]] = ()
    """The keys whose text names files or models."""

    def as_data(self) -> dict[str, Any]:
        return self.model_dump(exclude_defaults=True)

    def given(self, *keys: str) -> dict[str, Any]:
        """Give those of some keys that were set, so that a verb's own defaults hold."""
        return self.model_dump(include=set(keys), exclude_none=True)

    def completed(self, sources: Sources) -> Self:
        return self

    def anchored(self, sources: Sources) -> Self:
        """Give the same request with absolute paths."""

        def anchor(value: Any) -> Any:
            if isinstance(value, dict):
                return {name: anchor(own) for name, own in value.items()}
            if isinstance(value, list):
                return list(map(anchor, value))
            return sources.anchor(value) if isinstance(value, str) else value

        return self.model_copy(update={key: anchor(getattr(self, key)) for key in self.files})


class Study(Request):
    """A design. Each part is a table with a `kind` and its arguments."""

    task: Literal["design", "recover"] = "design"
    models: list[str] | dict[str, str | list[str]]
    output: str | dict[str, str] | None = None
    priors: list[float] | dict[str, float] | None = None
    rdms: bool = False
    held_out: int | None = None
    images: str | None = None
    sentences: str | None = None
    cache: bool = True
    pilot: str | None = None
    pilot_rows: str | list[int] | None = None
    labels: str | None = None
    examples: str | None = None
    start: str | None = None
    within: float | None = None
    penalties: dict[str, float] = {}
    retries: int = 2
    design: str | None = None
    size: int | None = None
    precision: float = 0.005
    encoder: dict[str, Any] = {}
    readout: dict[str, Any] = {}
    response: dict[str, Any] = {}
    space: dict[str, Any] = {}
    objective: dict[str, Any] = {}
    search: dict[str, Any] = {}

    files: ClassVar[tuple[str, ...]] = (
        *("models", "images", "sentences", "design", "pilot", "pilot_rows", "labels"),
        *("examples", "start"),
    )

    def anchored(self, sources: Sources) -> Self:
        if self.design is not None:
            require_design(sources.base / Path(self.design).expanduser())
        changes = {
            role: {
                k: sources.anchor(v) if names_a_file(k, v) else v
                for k, v in getattr(self, role).items()
            }
            for role in ("response", "space", "objective", "search")
        }
        changes["penalties"] = {
            sources.anchor(k) if is_code(k) else k: v for k, v in self.penalties.items()
        }
        library, _, folder = str(self.space.get("kind")).partition(":")
        if library == "diffusers" and (sources.base / folder).is_dir():
            changes["space"]["kind"] = f"diffusers:{sources.anchor(folder)}"
        return super().anchored(sources).model_copy(update=changes)


class Following(Request):
    """A request that takes what it leaves open from the design that it names."""

    design: Any

    def completed(self, sources: Sources) -> Self:
        if self.design is None:
            return self
        require_design(folder := sources.base / Path(self.design).expanduser())
        earlier = read_toml(folder / "study.toml") if (folder / "study.toml").exists() else {}
        return type(self)(**inherited(self.as_data(), earlier, folder, sources))


class PowerStudy(Study, Following):
    task: Literal["power"]  # type: ignore[assignment]
    models: list[str] | dict[str, str | list[str]] = []
    vary: str | None = None
    target: float | None = None
    variation: float | None = None
    subject_sd: float | None = None
    ceiling_r2: float | None = None
    ceiling_repeats: int | None = None
    most: int | None = None


class CompareStudy(Study, Following):
    task: Literal["compare"]  # type: ignore[assignment]
    models: list[str] | dict[str, str | list[str]] = []
    data: str | list[str] | dict[str, str | list[str]]
    table: str | None = None
    matrix: bool = False
    patterns: bool = False
    columns: dict[str, str] | None = None
    score: str | None = None
    over: str | None = None
    groups: dict[str, list[str]] | None = None
    fit: bool | None = None
    catch: float | None = None
    resamples: int | None = None

    files = (*Study.files, "data", "table")


class ExportStudy(Following):
    task: Literal["export"]
    design: str
    to: str
    controls: int | None = None
    images: str | None = None
    sentences: str | None = None
    ratings: bool | None = None
    labels: str | None = None
    question: str | None = None
    repeats: int | None = None
    catch: int | None = None
    duration: int | None = None
    display: int | None = None
    local: bool | None = None

    files = ("design", "images", "sentences", "labels")


class AroundImage(Request):
    image: str
    pixels: int | list[int] | None = None
    grey: bool = False
    encoder: dict[str, Any] = {}


class MadStudy(AroundImage):
    task: Literal["mad"]
    metrics: list[str] | dict[str, str] = ["mse", "ssim"]
    levels: float | list[float] | None = None
    inequality: bool | None = None
    steps: int | None = None

    files = ("image",)

    def anchored(self, sources: Sources) -> Self:
        def anchor(name: str) -> str:
            return sources.anchor(name) if ":" in name else name

        named = self.metrics
        metrics = (
            list(map(anchor, named))
            if isinstance(named, list)
            else dict(zip(named, map(anchor, named.values()), strict=True))
        )
        return super().anchored(sources).model_copy(update={"metrics": metrics})


class DistortStudy(AroundImage):
    task: Literal["distort"]
    models: list[str] | dict[str, str]
    kinds: list[str] | None = None
    amplitude: float | None = None
    floor: float | None = None

    files = ("image", "models")


_TASKS: dict[str, type[Request]] = {
    "design": Study,
    "recover": Study,
    "power": PowerStudy,
    "compare": CompareStudy,
    "export": ExportStudy,
    "mad": MadStudy,
    "distort": DistortStudy,
}


def parse(data: dict[str, Any]) -> Request:
    require_choice("task", task := data.get("task", "design"), _TASKS)
    schema = _TASKS[task]
    for key in data:
        if key not in schema.model_fields:
            raise unknown("study key", key, schema.model_fields)
    try:
        return schema(**data)
    except pydantic.ValidationError as error:
        first = error.errors()[0]
        key = str(first["loc"][0])
        if key not in data:
            example = '["a.npy", "b.npy"]' if key == "models" else '"FILE"'
            raise InputError(f"The study has no `{key}`. Add, say, {key} = {example}.") from None
        advice = ' Write a table, with kind = "...".' if first["type"] == "dict_type" else ""
        raise InputError(f"Study key `{key}` is {data[key]!r}. {first['msg']}.{advice}") from None


def read_study(path: Path) -> Request:
    table = read_toml(path)
    try:
        return parse(table)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
