"""The manual's examples run."""

import re
import shlex
from pathlib import Path

import numpy as np
import pytest

from controversy.cli.main import main

ROOT = Path(__file__).parents[1]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)


@pytest.fixture(autouse=True)
def _scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, table in zip("abc", np.random.default_rng(0).normal(size=(3, 50, 2)), strict=True):
        np.save(f"{name}.npy", table)


PAGES = ["README.md", *(f"docs/{page.name}" for page in sorted(ROOT.glob("docs/*.md")))]


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")])
def test_python_examples(page):
    names = {"__name__": __name__}
    for block in blocks(page, "python"):
        exec(block, names)
    assert names["design"].recovery.accuracy > names["design"].baseline.accuracy


def test_the_readmes_commands_on_arrays():
    lines = "".join(blocks("README.md", "sh")).splitlines()
    commands = [shlex.split(line)[1:] for line in lines if "a.npy" in line]
    assert [main(command) for command in commands] == [0, 0, 0]


def test_the_study_example():
    Path("example.toml").write_text(blocks("docs/command-line.md", "toml")[0])
    assert main(["run", "example.toml"]) == 0
    assert Path("runs/example/report.html").exists()
