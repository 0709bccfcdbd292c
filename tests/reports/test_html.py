"""The HTML report, in headless Chromium. Any console error, dialog or request fails the test."""

import os
from pathlib import Path

import pytest
from msgspec.structs import replace
from playwright.sync_api import expect, sync_playwright

import ortdiff
from corpus.entries import entries_of
from ortdiff.compare.transitions import find_edges
from ortdiff.model.advice import Advice, Candidate, Cost, Explanation, Owner, Remedy
from ortdiff.model.watched import Watched
from ortdiff.results.convert import from_saved
from ortdiff.units import MIB
from screenshot import find_browser, launch
from synthetic import cell, fixed_run, hostile_result, measured, result_of

pytestmark = pytest.mark.browser
STORED = Path(__file__).parents[1] / "data" / "schema1.json"
STEPS = list(range(100, 12_001, 100))


@pytest.fixture(scope="module")
def browser():
    if not find_browser() and not os.environ.get("CI"):
        pytest.skip("install Chromium, or set ORTDIFF_TEST_BROWSER")
    with sync_playwright() as playwright:
        expect.set_options(timeout=120_000)
        yield launch(playwright)


@pytest.fixture
def show(browser, tmp_path):
    trouble, pages = [], []

    def open_page(result, **options):
        path = tmp_path / f"report{len(pages)}.html"
        path.write_text(ortdiff.render(result, "html"), encoding="utf-8")
        page = browser.new_page(offline=True, **options)
        pages.append(page)
        page.on("pageerror", trouble.append)
        page.on("console", lambda message: trouble.append(message.text))
        page.on("dialog", lambda dialog: (trouble.append(dialog), dialog.dismiss()))
        page.on("request", lambda request: request.url == path.as_uri() or trouble.append(request.url))
        page.set_default_timeout(300_000)
        page.goto(path.as_uri())
        return page

    yield open_page
    for page in pages:
        page.close()
    assert trouble == []


def growing(version, mib_at_end, imported_mib=50, at=STEPS, signals=None, **changes):
    """A cell whose heap rises in a straight line from a bare import of 50 MiB."""
    heap = [50 * MIB + mib_at_end * MIB * n // at[-1] for n in at]
    marks = {"imported": {"heap": imported_mib * MIB, "rss": imported_mib * MIB}}
    recording = fixed_run(
        at, {"heap": heap, "rss": [each + MIB for each in heap]} | (signals or {}), marks=marks
    )
    verdict = mib_at_end * MIB / at[-1] or "clean"
    return cell(version, verdict, measurements=measured(recording), length=at[-1], **changes)


def recorded(group, name):
    return next(entry.result for entry in entries_of(group) if entry.name == name)


def lines(page):
    return sorted(page.locator("#chart .line").evaluate_all("all => all.map(each => each.dataset.name)"))


def titles(page):
    return page.locator("#chart .y-title, #chart .x-title").all_text_contents()


def end_of(page, name):
    """The last point of a line, in pixels from the top left of the chart."""
    points = page.locator(f'#chart .line[data-name="{name}"] polyline').last.get_attribute("points")
    return tuple(map(float, points.split()[-1].split(",")))


def tip(page):
    return page.locator("#tip > div").all_text_contents()


def test_a_transition_shows_both_sides_and_a_click_shows_one_cell(show):
    page = show(ortdiff.load_result(STORED))
    assert lines(page) == ["1.20.1 RSS", "1.20.1 live heap", "1.21.0 RSS", "1.21.0 live heap"]
    page.locator("button.cell.leak").last.click()
    assert lines(page) == ["1.20.1 RSS", "1.20.1 live heap"]
    assert "grew by 3.6 KB" in page.inner_text("#words")
    page.locator("button.cell.none").first.click()
    assert page.locator("#chart").is_hidden()
    assert "unavailable" in page.inner_text("#words")
    page.locator("#comparisons button").click()
    assert len(lines(page)) == 4


def test_any_cells_share_one_chart_and_one_scale(show):
    page = show(result_of(growing("1.0", 10), growing("2.0", 0), growing("2.0", 40, provider="cuda")))
    for box in page.locator(".slot input").all():
        box.check()
    page.get_by_label("RSS", exact=True).uncheck()
    names = ["1.0 cpu live heap", "2.0 cpu live heap", "2.0 cuda live heap"]
    assert lines(page) == names
    assert titles(page) == ["MiB above the bare import", "iterations"]
    ten, zero, forty = (end_of(page, name)[1] for name in names)
    assert (zero - forty) / (zero - ten) == pytest.approx(4, rel=0.01)
    colours = page.locator("#chart .line > :first-child").evaluate_all(
        "all => all.map(each => getComputedStyle(each).stroke)"
    )
    assert len(set(colours)) == 3
    x, y = end_of(page, names[0])
    page.hover("#chart", position={"x": x, "y": y})
    assert tip(page)[:2] == ["live heap above the bare import, at 12,000 iterations", "1.0 cpu: 10 MiB"]
    assert sorted(tip(page)[2:]) == ["2.0 cpu: 0 bytes", "2.0 cuda: 40 MiB"]
    page.locator("button.cell.clean").click(modifiers=["Shift"])
    assert lines(page) == [names[0], names[2]]


def test_unlike_cells_are_compared_in_total_and_over_time(show):
    timed = from_saved(recorded("commands", "timed_leak")).cells[0]
    page = show(result_of(growing("1.0", 10, scenario="script"), timed))
    for box in page.locator(".slot input").all():
        box.check()
    assert titles(page) == ["MiB in total", "seconds of running"]
    page.focus("#chart")
    assert tip(page) == ["RSS in total, at 20.71 seconds", tip(page)[1]]
    page.keyboard.press("ArrowUp")
    assert tip(page) == ["live heap in total, at 3 seconds", "script 1.0: 60 MiB"]


def test_a_count_has_a_panel_of_its_own_and_is_drawn_for_both_sides(show):
    threads = {"threads": [n // 100 for n in STEPS]}
    leaking = growing("1.0", 10, signals=threads)
    meter = leaking.recordings[0].series["threads"].meter
    leaking = replace(leaking, meter=meter, count_rate=0.01)
    page = show(result_of(leaking, growing("2.0", 0, signals={"threads": [3] * len(STEPS)})))
    page.locator(".slot input").last.check()
    assert titles(page) == ["MiB above the bare import", "threads", "iterations"]
    page.focus("#chart")
    assert tip(page)[1:] == ["1.0: 120 threads", "2.0: 3 threads"]
    page.locator("button.cell.clean").click()
    assert lines(page) == ["2.0 RSS", "2.0 live heap"]


def test_a_short_run_and_a_small_leak_can_be_made_out(show):
    page = show(result_of(growing("1.0", 8, at=list(range(1, 201)), window=(100, 200)), growing("2.0", 0)))
    page.locator(".slot input").last.check()
    assert page.locator("#chart .x-tick").last.text_content() == "200"
    page.check("#growth")
    page.focus("#chart")
    assert tip(page) == ["live heap gained in the fitted window, at 200 iterations", "1.0: 4 MiB"]
    page.uncheck("#shortest")
    assert page.locator("#chart .x-tick").last.text_content() == "12,000"


@pytest.mark.parametrize(
    ("group", "name", "expected"),
    [
        ("gpu", "host_leak", ["MiB above the bare import", "iterations (steps)"]),
        ("scripts", "strings_1.20.1", ["MiB above the bare import", "iterations (Runs and new sessions)"]),
        ("script_shapes", "workers_leak_802", ["MiB in total", "iterations (Runs and new sessions)"]),
        ("languages", "node_objects_800", ["MiB in total", "iterations (Runs and new sessions)"]),
        ("commands", "counted_leak", ["MiB in total", "iterations (counted in the output)"]),
        ("commands", "timed_leak", ["MiB in total", "seconds of running"]),
        ("servers", "rounds_4000", ["MiB in total", "rounds of load"]),
    ],
)
def test_the_axes_say_what_each_source_measures(show, group, name, expected):
    assert titles(show(recorded(group, name))) == expected


def test_a_watch_is_drawn_over_its_own_time(show):
    page = show(replace(recorded("commands", "timed_leak"), watched=Watched(pid=1)))
    assert titles(page) == ["MiB in total", "seconds of watching"]


def advised(cells, remedies, recommended=None, cost=None):
    roles = ("current", "nearest", "latest")
    candidates = tuple(
        Candidate(role=role, version=each.version, cell=each.id, loads=True, cost=cost)
        for role, each in zip(roles, (each for each in cells if not each.settings), strict=False)
    )
    advice = Advice(headline="Do this.", candidates=candidates)
    return result_of(*cells, advice=advice, remedies=remedies, recommended_version=recommended)


def test_advice_opens_on_the_current_build_against_the_remedy(show):
    cured = replace(growing("1.0", 0), id="cured", settings={"enable_mem_pattern": False})
    remedy = Remedy(
        setting="enable_mem_pattern=false", effective=True, effect="stops it", paste="", cell="cured"
    )
    page = show(advised([growing("1.0", 10), growing("2.0", 10), cured], (remedy,)))
    assert page.locator("#legend li").all_inner_texts() == ["1.0 cpu", "1.0 cpu enable_mem_pattern=false"]
    page = show(advised([growing("1.0", 10), growing("2.0", 0), growing("3.0", 0)], (), recommended="2.0"))
    assert page.locator("#legend li").all_inner_texts() == ["1.0", "2.0"]
    page.get_by_role("button", name="1.0 against 3.0").click()
    assert page.locator("#legend li").all_inner_texts() == ["1.0", "3.0"]


@pytest.mark.parametrize("has_curves", [True, False])
def test_advice_on_a_footprint_opens_on_the_memory_in_use(show, has_curves):
    def cost(mib):
        curve = ((1, 40 * MIB), (20, mib * MIB)) if has_curves else ()
        return Cost(iterations=20, steady_bytes=mib * MIB, peak_bytes=mib * MIB, rss_curve=curve)

    remedy = Remedy(setting="malloc_trim=true", effective=True, effect="saves", paste="", cost=cost(60))
    page = show(advised([growing("1.0", 0)], (remedy,), cost=cost(300)))
    page.focus("#chart")
    assert tip(page) == [
        f"{'RSS' if has_curves else 'steady RSS'} in total, at 20 iterations",
        "1.0 cpu: 300 MiB",
        "1.0 cpu malloc_trim=true: 60 MiB",
    ]


def test_a_gap_is_shown_with_the_command_that_closes_it(show):
    cells = (growing("1.15.0", 10), growing("1.21.0", 0), growing("1.22.0", 0))
    releases = {"onnxruntime": ("1.15.0", "1.16.0", "1.20.1", "1.21.0", "1.22.0")}
    result = result_of(*cells, releases=releases)
    page = show(replace(result, transitions=tuple(edge.as_transition() for edge in find_edges(cells))))
    assert [" ".join(row.split()) for row in page.locator(".matrix tr").all_inner_texts()[2:]] == [
        "⋮ 2 releases not measured",
        "1.21.0 ● clean fixed by here",
        "1.22.0 ● clean",
    ]
    assert page.inner_text(".narrowing pre") == "ortdiff bisect case --versions 1.15.0..1.21.0"
    page.locator("button.cell.leak").press("ArrowDown")
    assert "fixed" in page.inner_text(":focus")


def test_an_explanation_leads_with_the_owner_and_opens_on_both_builds(show):
    leaking = replace(growing("1.0", 10), owner=Owner.ONNXRUNTIME)
    found = Explanation(cell=leaking.id, evidence=("The control has no leak.", "The memory is lost."))
    page = show(result_of(leaking, growing("2.0", 10), explanations=(found,), sites=()))
    assert page.inner_text("h1").endswith("is ONNX Runtime's, and not the program's.")
    assert page.locator(".answer").first.locator("li").all_inner_texts() == list(found.evidence)
    assert page.locator("#legend li").all_inner_texts() == ["1.0", "2.0"]


def test_the_keyboard_alone_compares_cells_and_reads_the_chart(show):
    page = show(result_of(growing("1.0", 0), growing("2.0", 0), growing("3.0", 12)))

    def press(*keys):
        for key in keys:
            page.keyboard.press(key)
            outline = page.evaluate("getComputedStyle(document.activeElement).outline")
            assert "solid 3px" in outline, key
        return page.locator(":focus")

    assert press("Tab").inner_text() == "Skip to the chart"
    assert press("Tab", "Tab").get_attribute("aria-label") == "Compare case, 3.0 on cpu: leak"
    assert press("ArrowUp", "ArrowUp", "ArrowUp", "Space").is_checked()
    assert page.locator("#legend li").all_inner_texts() == ["3.0", "1.0"]
    assert press("Tab", "Tab", "Tab", "Tab").get_attribute("id") == "chart"  # past its cell, and two signals
    assert tip(page)[1:] == ["3.0: 12 MiB", "1.0: 0 bytes"]
    press("Shift+ArrowLeft")
    assert tip(page)[:2] == ["live heap above the bare import, at 11,000 iterations", "3.0: 11 MiB"]
    press("Home", "ArrowRight", "ArrowDown", "ArrowDown")
    assert tip(page)[:2] == ["RSS above the bare import, at 200 iterations", "3.0: 1,228.8 KiB"]
    assert press("Tab").get_attribute("id") == "growth"
    assert tip(page) == []
    press(*["Shift+Tab"] * 4, "ArrowDown", "Enter")
    assert page.locator("#legend li").all_inner_texts() == ["2.0"]


def test_a_phone_has_no_sideways_scroll_and_scrolls_past_the_chart(show):
    providers = ("cpu", "cuda", "openvino", "webgpu")
    cells = [growing(f"{n}.0", 10 * n, provider=each) for n in range(3) for each in providers]
    page = show(result_of(*cells), viewport={"width": 390, "height": 664}, has_touch=True, is_mobile=True)
    page.locator("button.cell.leak").first.tap()
    expect(page.locator("#chart")).to_be_in_viewport(ratio=0.9)
    x, y = end_of(page, "1.0 live heap")
    page.tap("#chart", position={"x": x, "y": y})
    assert tip(page)[1] == "1.0: 10 MiB"
    for part in ("#tip", "#chart"):
        box = page.locator(part).bounding_box()
        assert 0 <= box["x"] < box["x"] + box["width"] <= 390
    assert page.evaluate("document.documentElement.scrollWidth") == 390

    top, before = page.locator("#chart").bounding_box()["y"], page.evaluate("scrollY")
    touch = page.context.new_cdp_session(page)
    for kind, down in [("touchStart", 200), *(("touchMove", each) for each in range(180, 0, -20))]:
        touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": [{"x": 200, "y": top + down}]})
    touch.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
    page.wait_for_function("before => scrollY > before + 100", arg=before)


def test_the_chart_follows_the_width_of_the_window(show):
    page = show(ortdiff.load_result(STORED))
    page.set_viewport_size({"width": 390, "height": 664})
    page.wait_for_function("() => document.documentElement.scrollWidth === 390")
    assert 300 < end_of(page, "1.20.1 RSS")[0] < 390


def test_it_follows_the_colour_scheme_and_can_be_switched(show):
    page = show(ortdiff.load_result(STORED), color_scheme="dark")
    background = "getComputedStyle(document.body).backgroundColor"
    assert page.evaluate(background) == "rgb(15, 20, 25)"
    page.click("#theme")
    assert page.evaluate(background) == "rgb(255, 255, 255)"


def test_names_and_output_stay_text(show):
    page = show(hostile_result())
    page.focus("#chart")
    for part in ("#legend", "#tip"):
        assert "<img src=x" in page.inner_text(part)
    page.locator("button.cell.none").click()
    assert "<img src=x" in page.inner_text("#words pre")
    assert page.locator("img, #figure a").count() == 0


def test_a_result_without_cells_opens(show):
    assert show(result_of()).inner_text("h1") == "Nothing was measured."
