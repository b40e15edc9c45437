"""Images as users have them, and the safety of a run's folder."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import controversy as cv
from controversy.files.tables import read_column


def test_a_folder_and_its_zip_give_the_same_images_in_natural_order(tmp_path):
    folder = tmp_path / "photos"
    (folder / "__MACOSX").mkdir(parents=True)
    Image.new("L", (4, 4), 10).save(folder / "img1.png")
    Image.fromarray(np.full((4, 4), 20 * 257, np.uint16)).save(folder / "IMG2.PNG")
    Image.new("RGBA", (4, 4), (255, 0, 0, 0)).save(folder / "img10.png")
    Image.new("RGB", (4, 4), (51, 51, 51)).convert("P").save(folder / "img11.gif")
    for junk in ("._img1.png", "__MACOSX/img1.png", "notes.txt"):
        (folder / junk).write_text("not an image")
    for path in (folder, shutil.make_archive(str(folder), "zip", folder)):
        images = cv.read_images(path)
        assert images.shape == (4, 4, 4, 3)
        assert images[:][:, 0, 0].tolist() == [[level] * 3 for level in (10, 20, 128, 51)]


def test_images_are_turned_upright_and_cropped_at_the_centre(tmp_path):
    stripes = np.repeat(np.uint8([[0, 100, 200]]), 20, axis=1).repeat(20, axis=0)
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(stripes).save(tmp_path / "a.png", exif=exif)
    assert cv.read_images(tmp_path).shape == (1, 60, 20, 3)
    assert np.median(cv.read_images(tmp_path, 10, 1)[0]) == 100


def test_an_unreadable_or_odd_sized_image_is_named(tmp_path):
    Image.new("L", (4, 4)).save(tmp_path / "a.png")
    Image.new("L", (5, 4)).save(tmp_path / "b.png")
    with pytest.raises(cv.InputError, match=r"b\.png differs in size"):
        cv.read_images(tmp_path)[:]
    (tmp_path / "b.png").write_bytes(b"broken")
    with pytest.raises(cv.InputError, match=r"b\.png cannot be read"):
        cv.read_images(tmp_path)[:]


def test_a_design_table_that_went_through_a_spreadsheet(tmp_path):
    path = tmp_path / "design.csv"
    path.write_bytes(b'\xef\xbb\xbf"stimulus","index"\r\ns001,"4"\r\n,\r\ns002, 7\r\n')
    assert read_column(path, "index", int) == [4, 7]
    path.write_text("Stimulus; Index ;separation\ns001;4;0,5\n")
    assert read_column(path, "index", int) == [4]
    path.write_text("stimulus,index\ns001,4.5\n")
    with pytest.raises(cv.InputError, match=r"Row 2 .* has '4\.5'"):
        read_column(path, "index", int)


@pytest.fixture(scope="module")
def designs():
    ensemble = cv.Ensemble({"a": np.arange(4.0), "b": np.zeros(4)}, cv.Gaussian(0.1))
    bank = cv.Bank(np.zeros((4, 2, 2, 3), np.uint8))
    return [cv.design(ensemble, bank, size=size, precision=0.1) for size in (3, 1)]


def test_overwriting_removes_only_the_earlier_results_own_files(designs, tmp_path):
    out = tmp_path / "out"
    designs[0].save(out)
    with pytest.raises(cv.InputError, match="overwrite=True"):
        designs[1].save(out)
    (out / "stimuli" / "mine.png").touch()
    (tmp_path / "outside.png").touch()
    record = json.loads((out / "result.json").read_text())
    (out / "result.json").write_text(json.dumps({"files": [*record["files"], "../outside.png"]}))
    designs[1].save(out, overwrite=True)
    assert sorted(path.name for path in tmp_path.rglob("*.png")) == [
        "mine.png",
        "outside.png",
        "s001.png",
    ]


def test_a_failed_write_leaves_the_earlier_result_whole(designs, tmp_path, monkeypatch):
    def snapshot():
        return {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")}

    def full(path, content):
        raise OSError("No space left on device")

    designs[0].save(tmp_path)
    before = snapshot()
    monkeypatch.setattr(Path, "write_bytes", full)
    with pytest.raises(OSError, match="No space"):
        designs[1].save(tmp_path, overwrite=True)
    assert snapshot() == before
