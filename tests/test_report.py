"""The report, in a real browser."""

import numpy as np
import pytest

import controversy as cv

MARKUP = '<img src=x onerror="document.title=1">{{ 7*7 }} $\\bad$'


@pytest.mark.parametrize("response", [cv.Categorical(), cv.Poisson()], ids=["cards", "maps"])
def test_the_report_is_whole_self_contained_and_keeps_names_as_text(response, page, tmp_path):
    rng = np.random.default_rng(0)
    tables = rng.dirichlet(np.ones(3), (2, 30))
    models = {MARKUP: cv.models.stored(tables[0], labels=[MARKUP] * 3), "Zoë": tables[1]}
    bank = cv.Bank(rng.integers(256, size=(30, 9, 9, 3), dtype=np.uint8))
    design = cv.design(cv.Ensemble(models, response), bank, size=4)
    fetched = []
    page.on("request", lambda request: fetched.append(request.url))
    page.goto(design.save(tmp_path).as_uri())

    assert [url for url in fetched if not url.startswith("data:")] == [page.url]
    assert MARKUP in page.inner_text(".models")
    assert page.locator("img[onerror]").count() == 0
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    assert page.locator(".card img").count() == 4
    assert page.locator("h2").all_inner_texts() == [
        "Stimuli and predictions",
        "Model recovery",
        "Search history",
        "Settings",
    ]
    cells = page.locator(".confusion td[style]").all_inner_texts()
    assert cells[0] == f"{100 * design.recovery.confusion[0, 0]:.1f}"
    assert page.locator(".big").all_inner_texts() == [
        f"{e.accuracy:.1%}" for e in (design.recovery, design.baseline)
    ]
    for width in (400, 1200):
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= width
