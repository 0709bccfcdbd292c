"""The HTML report, in headless Chromium."""

import os
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

import ortdiff
from synthetic import hostile_result

pytestmark = pytest.mark.browser
STORED = Path(__file__).parents[1] / "data" / "schema1.json"


@pytest.fixture(scope="module")
def browser():
    names = ("chromium", "chromium-browser", "google-chrome")
    path = os.environ.get("ORTDIFF_TEST_BROWSER") or next(filter(None, map(shutil.which, names)), None)
    if not path and not os.environ.get("CI"):
        pytest.skip("install Chromium, or set ORTDIFF_TEST_BROWSER")
    with sync_playwright() as playwright:
        # Playwright already turns background networking off; this keeps any other look-up at home.
        yield playwright.chromium.launch(executable_path=path, args=["--host-resolver-rules=MAP * ~NOTFOUND"])


@pytest.fixture
def show(browser, tmp_path):
    trouble = []

    def open_page(result, **options):
        path = tmp_path / "report.html"
        path.write_text(ortdiff.render(result, "html"), encoding="utf-8")
        page = browser.new_page(offline=True, **options)
        page.on("pageerror", trouble.append)
        page.on("dialog", lambda dialog: (trouble.append(dialog), dialog.dismiss()))
        page.on("request", lambda request: request.url == path.as_uri() or trouble.append(request.url))
        page.set_default_timeout(300_000)
        page.goto(path.as_uri())
        page.wait_for_selector("#chart .legendtext")
        return page

    yield open_page
    assert trouble == []


def legend(page):
    return sorted(page.locator("#chart .legendtext").all_text_contents())


def test_a_transition_shows_both_sides_and_a_click_shows_one_cell(show):
    page = show(ortdiff.load_result(STORED))
    assert legend(page) == ["1.20.1 RSS", "1.20.1 live heap", "1.21.0 RSS", "1.21.0 live heap"]
    page.locator("button.cell.leak").first.click()
    assert legend(page) == ["RSS", "live heap"]
    assert page.locator("#chart .shapelayer path").count() == 1
    assert "grew by 3.6 KB" in page.inner_text("#words")
    page.locator("button.cell.none").first.click()
    assert page.locator("#chart").is_hidden()
    assert "unavailable" in page.inner_text("#words")
    page.locator(".pair button").click()
    assert len(legend(page)) == 4


def test_it_follows_the_colour_scheme_and_can_be_switched(show):
    page = show(ortdiff.load_result(STORED), color_scheme="dark")
    background = "getComputedStyle(document.body).backgroundColor"
    assert page.evaluate(background) == "rgb(15, 20, 25)"
    page.click("#theme")
    assert page.evaluate(background) == "rgb(255, 255, 255)"


def test_names_and_output_stay_text(show):
    page = show(hostile_result())
    assert "<img src=x" in legend(page)[-1]
    page.locator("button.cell.none").click()
    assert "<img src=x" in page.inner_text("#words pre")
    assert page.locator("img, #chart a").count() == 0
