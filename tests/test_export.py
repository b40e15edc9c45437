"""From a design to an experiment, and from its result files back."""

import base64
import collections
import hashlib
import json
import re
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy.special import softmax

import controversy as cv
from controversy.cli.main import main
from controversy.experiment import jspsych

RNG = np.random.default_rng(0)
NASTY = [
    "[print(1)]",
    "=1+1",
    "</script><img src=x onerror=document.title='run'>",
    "1,5",
    "None",
    "a\\nb",
]


@pytest.fixture(autouse=True)
def _scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def modules(tmp_path_factory):
    if shutil.which("npm") is None:
        pytest.skip("needs npm")
    folder = tmp_path_factory.mktemp("npm")
    (folder / "package.json").write_text(json.dumps({"dependencies": jspsych.PACKAGES}))
    done = subprocess.run(
        ["npm", "install", "--ignore-scripts", "--no-audit"], cwd=folder, check=False
    )
    if done.returncode:
        pytest.skip("needs jsPsych from npm")
    return folder / "node_modules"


def test_the_cdn_page_pins_what_npm_installs(modules):
    design = cv.design(
        cv.Ensemble({"a": [0.0, 9], "b": [9.0, 0]}, cv.Choice()), cv.Bank(["x", "y"]), size=1
    )
    page = cv.export(design, "jspsych").files["index.html"].decode()
    found = re.findall(r'unpkg.com/(.+?)@[\d.]+/(.+?)" integrity="sha384-(.+?)"', page)
    assert len(found) == 5
    for name, file, digest in found:
        assert (
            base64.b64encode(hashlib.sha384((modules / name / file).read_bytes()).digest()).decode()
            == digest
        )


def observe(page, folder, participant, answer):
    """Answer the page from what is on the screen, and give the downloaded file."""
    page.goto(f"{(folder / 'index.html').absolute().as_uri()}?participant={participant}")
    page.get_by_text("Start").click()
    with page.expect_download(timeout=120_000) as download:
        while True:
            page.wait_for_selector(".jspsych-btn:not([disabled]), :text('Thank you')")
            if "Thank you" in (text := page.inner_text("body")):
                break
            if told := re.search('reading, choose "(.*)"', text):
                page.get_by_role("button", name=told[1], exact=True).click()
            else:
                answer(page)
    download.value.save_as(f"results/{download.value.suggested_filename}")


def test_a_round_trip_of_triplets_with_controls(tmp_path, page, modules):
    features = RNG.normal(size=(3, 45, 2))
    (tmp_path / "bank").mkdir()
    for row in range(45):  # An image's grey level says which it is.
        Image.new("L", (8, 8), row).save(f"bank/{row}.png")
    np.savez("m.npz", a=features[0], b=features[1], c=features[2])
    models = ["m.npz:a", "m.npz:b", "m.npz:c", "--images", "bank"]
    assert main(["select", *models, "--response", "choice", "--size", "5", "--out", "design"]) == 0
    flags = ["--controls", "2", "--display", "100", "--local", "--out", "web"]
    assert main(["export", "design", "--to", "jspsych", *flags]) == 0
    (tmp_path / "web/node_modules").symlink_to(modules)

    def odd_one(page):
        images = page.locator(".shown img").all()
        assert images[0].bounding_box()["height"] == 100
        rows = [np.asarray(Image.open(f"web/{own.get_attribute('src')}")).flat[0] for own in images]
        seen = features[1, rows]
        page.locator(".jspsych-btn").nth(
            int(np.square(seen[[1, 0, 0]] - seen[[2, 2, 1]]).sum(axis=1).argmin())
        ).click()

    for participant in (1, 2, "x"):
        observe(page, tmp_path / "web", participant, odd_one)
    assert main(["compare", "--design", "web", "--data", "results", "--out", "found"]) == 0
    record = json.loads((tmp_path / "found/result.json").read_text())
    assert (record["best"], record["subjects"], record["over"]) == (
        "b",
        ["1", "2", "x"],
        "subjects",
    )
    assert record["left_out"] == {"catch trials": 6, "without a stimulus": 6}
    assert record["sets"]["controls"]["stimuli"] == 2
    assert record["sets"]["controls"]["models"]["b"]["others"]["accuracy"] == 1


@pytest.mark.parametrize("ratings", [False, True])
def test_classes_of_sentences_stay_text(tmp_path, page, modules, ratings):
    tables = softmax(4 * RNG.normal(size=(2, 6, 3)), axis=2)
    models = {
        k: cv.models.stored(v, labels=["2", "<b>x</b>", "0"])
        for k, v in zip("ab", tables, strict=True)
    }
    ensemble = cv.Ensemble(models, cv.Categorical(0.1))
    design = cv.design(ensemble, cv.Bank(NASTY), size=6, precision=0.1)
    made = cv.export(design, "jspsych", ratings=ratings, local=True, duration=30_000)
    made.save("web")
    (tmp_path / "web/node_modules").symlink_to(modules)

    def answer(page):
        own = tables[0, NASTY.index(page.inner_text(".shown p"))]
        assert "<b>x</b>" in page.inner_text("body")
        for index, share in enumerate(own if ratings else ()):
            page.check(f"[name=Q{index}][value='{round(4 * share)}']")
        page.locator(".jspsych-btn").nth(0 if ratings else int(own.argmax())).click()

    observe(page, tmp_path / "web", "=p", answer)
    assert page.title() == "Experiment"
    found = cv.compare(ensemble, "results", made)
    assert found.best == "a"
    assert found.subjects == ["_61_p"]
    assert found.models["a"].others["accuracy"] > (0.8 if ratings else 0.999)


def test_jatos_gets_the_results(tmp_path, page, modules):
    design = cv.design(
        cv.Ensemble({"a": [0.0, 9], "b": [9.0, 0]}, cv.Choice()), cv.Bank(["x", "y"]), size=1
    )
    cv.export(design, "jspsych", local=True, catch=0, duration=20).save("web")
    (tmp_path / "web/node_modules").symlink_to(modules)
    stand_in = (
        "onLoad: f => f(), urlQueryParameters: {}, workerId: 7, endStudy: d => window.sent = d"
    )
    (tmp_path / "web/jatos.js").write_text(f"window.jatos = {{{stand_in}}}")
    page.goto((tmp_path / "web/index.html").as_uri())
    page.get_by_text("Start").click()
    page.wait_for_selector(".shown[style*=hidden]", state="attached")
    page.get_by_text("Left").click()
    assert '"7"' in page.wait_for_function("window.sent").json_value()


def test_psychopy_files_are_counterbalanced_inert_and_come_back(tmp_path):
    scores = dict(zip("ab", 5 * RNG.normal(size=(2, 6)), strict=True))
    ensemble = cv.Ensemble(scores, cv.Choice())
    cv.design(ensemble, cv.Bank(NASTY), size=3).save("design")
    assert main(["export", "design", "--to", "psychopy", "--out", "lab"]) == 0
    firsts = collections.Counter()
    for number, name in enumerate(["conditions.csv", "conditions-2.csv"]):
        rows = pd.read_csv(f"lab/{name}", encoding="utf-8-sig")  # As PsychoPy reads it.
        assert all(map(str.isidentifier, rows.columns))
        texts = rows[["text_1", "text_2"]][rows.trial != "catch"].to_numpy().ravel()
        assert sorted(text.replace("\u200b", "") for text in texts) == sorted(NASTY)
        assert not any(text[0] in "[=1" or "\\n" in text for text in texts)
        firsts.update(rows.stimulus_1.dropna())
        left, right = (scores["b"][rows[f"index_{n}"].fillna(0).astype(int)] for n in (1, 2))
        keys = rows.expected.fillna(pd.Series(1 + (right > left))).astype(int).astype(str)
        keys[rows.expected.isna().idxmax()] = (
            "None" if number else f"['{keys[rows.expected.isna().idxmax()]}']"
        )
        rows = pd.concat(
            [pd.DataFrame({"intro.keys": ["space"]}), rows.assign(**{"key_resp.keys": keys})]
        )
        rows.assign(participant=f"p{number}", **{"": ""}).to_csv(
            f"p{number}.csv", index=False, encoding="utf-8-sig"
        )
    assert set(firsts.values()) == {1}
    found = cv.compare(ensemble, ["p0.csv", "p1.csv"], "lab", score="accuracy")
    assert found.models["b"].score == 1
    assert found.left_out == {"catch trials": 4, "without a stimulus": 2, "unanswered": 1}
    assert not any("missed catch" in note for note in found.notes)


def test_a_mad_competition_is_exported_and_judged(tmp_path):
    made = cv.mad(RNG.uniform(size=(4, 4)).repeat(6, 0).repeat(6, 1), search=cv.LevelSet(20))
    made.save("mad")
    assert main(["export", "mad", "--to", "jspsych", "--out", "web"]) == 0
    assert (tmp_path / "web/reference.png").exists()
    answers = [
        f"p{n},{own}" for n in range(4) for own in ("s001,s002,s001", f"s003,s004,s00{3 + n % 2}")
    ]
    (tmp_path / "a.csv").write_text("\n".join(["subject,stimulus_1,stimulus_2,answer", *answers]))
    assert main(["compare", "--design", "web", "--data", "a.csv", "--out", "found"]) == 0
    assert json.loads((tmp_path / "found/result.json").read_text())["best"] == "ssim"
