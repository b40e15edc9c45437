"""What some tests need from outside. Each skips with a reason where it is missing."""

import os
import shutil
from pathlib import Path

import pytest

import controversy as cv


@pytest.fixture(scope="session")
def resnets():
    pytest.importorskip("timm", reason="needs the `pretrained` extra")
    names = ["resnet18.a1_in1k", "resnet50.a1_in1k"]
    try:
        for name in names:
            cv.models.timm(name)
    except cv.InputError as error:
        pytest.skip(f"needs pretrained weights: {error}")
    return names


@pytest.fixture(scope="session")
def v4_data():
    if not Path(os.environ.get("CONTROVERSY_DATA", ""), "v4", "images_201025.zip").exists():
        pytest.skip("needs the V4 data in $CONTROVERSY_DATA/v4; see models/v4_layers.py")


@pytest.fixture(scope="session")
def shared():
    """Give a function from the name of a public data file to its path."""

    def find(name):
        if not (path := Path(os.environ.get("CONTROVERSY_DATA", ""), name)).exists():
            pytest.skip(f"needs $CONTROVERSY_DATA/{name}; see docs/measurements.md")
        return path

    return find


@pytest.fixture
def page():
    playwright = pytest.importorskip("playwright.sync_api", reason="needs the `dev` extra")
    if (chromium := shutil.which("chromium") or shutil.which("google-chrome")) is None:
        pytest.skip("needs chromium on the PATH")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium).new_page()
