"""What a study may say."""

import tomllib
from pathlib import Path
from typing import Any, Literal

import pydantic

from controversy.errors import InputError, unknown


class Study(pydantic.BaseModel):
    """A whole request, as plain data. Each part is a table with a `kind` and its arguments."""

    model_config = pydantic.ConfigDict(extra="forbid", frozen=True, strict=True)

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
    seed: int = 0
    precision: float = 0.005
    encoder: dict[str, Any] = {}
    readout: dict[str, Any] = {}
    response: dict[str, Any] = {}
    space: dict[str, Any] = {}
    objective: dict[str, Any] = {}
    search: dict[str, Any] = {}

    def as_data(self) -> dict[str, Any]:
        return self.model_dump(exclude_defaults=True)


def parse(data: dict[str, Any]) -> Study:
    for key in data:
        if key not in Study.model_fields:
            raise unknown("study key", key, Study.model_fields)
    try:
        return Study(**data)
    except pydantic.ValidationError as error:
        first = error.errors()[0]
        key = str(first["loc"][0])
        if key not in data:
            raise InputError(
                f'The study has no `{key}`. Add, say, {key} = ["a.npy", "b.npy"].'
            ) from None
        advice = ' Write a table, with kind = "...".' if first["type"] == "dict_type" else ""
        raise InputError(f"Study key `{key}` is {data[key]!r}. {first['msg']}.{advice}") from None


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{path} is not valid TOML in UTF-8: {error}.") from None


def read_study(path: Path) -> Study:
    table = read_toml(path)
    try:
        return parse(table)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
