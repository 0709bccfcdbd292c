"""The HTML report, in headless Chromium. Any console error, dialog or request fails the test."""

import os
import re
from pathlib import Path

import pytest
from msgspec.structs import replace
from playwright.sync_api import expect, sync_playwright

import ortdiff
from corpus.entries import entries_of
from ortdiff.compare.transitions import find_edges
from ortdiff.results.advice import Advice, Candidate, Cost, Explanation, Owner, Remedy
from ortdiff.results.build import Origin
from ortdiff.results.result import Watched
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
    return cell(version, verdict, **measured(recording), iterations=at[-1], **changes)


def recorded(group, name):
    return next(entry.result for entry in entries_of(group) if entry.name == name)


def drawn(page):
    """By name, the lines that are in view. The chart is a canvas, so the page itself is asked."""
    return {f"{line['label']} {line['name']}": line for line in page.evaluate("shown.lines")}


def lines(page):
    return sorted(drawn(page))


def titles(page):
    return page.locator("#chart .y-title, #chart .x-title").all_text_contents()


def end_of(page, name):
    """The last point of a line, in pixels from the top left of the chart."""
    last = drawn(page)[name]["points"][-1]
    return last["left"], last["top"]


def span_of(page):
    positions = [point["x"] for line in drawn(page).values() for point in line["points"]]
    return min(positions), max(positions)


def colour_at(page, x, y):
    """Of the canvas, as red, green and blue."""
    script = """([x, y]) => {
        const canvas = chart.querySelector("canvas"), top = canvas.closest(".uplot").offsetTop;
        const copy = new OffscreenCanvas(1, 1).getContext("2d");
        copy.drawImage(canvas, -x, top - y);
        return [...copy.getImageData(0, 0, 1, 1).data].slice(0, 3);
    }"""
    return page.evaluate(script, [round(x), round(y)])


def tip(page):
    return [row.strip() for row in page.locator("#tip > div").all_text_contents()]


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
    assert len({tuple(colour_at(page, *end_of(page, name))) for name in names}) == 3
    x, y = end_of(page, names[0])
    page.hover("#chart", position={"x": x, "y": y})
    assert tip(page)[:2] == ["live heap above the bare import, at 12,000 iterations", "1.0 cpu: 10 MiB"]
    assert sorted(tip(page)[2:]) == ["2.0 cpu: 0 bytes", "2.0 cuda: 40 MiB"]
    page.locator("button.cell.clean").click(modifiers=["Shift"])
    assert lines(page) == [names[0], names[2]]


def test_unlike_cells_are_compared_in_total_and_over_time(show):
    timed = recorded("commands", "timed_leak").cells[0]
    page = show(result_of(growing("1.0", 10, scenario="script"), timed))
    for box in page.locator(".slot input").all():
        box.check()
    assert titles(page) == ["MiB in total", "seconds of running"]
    page.focus("#chart")
    seconds = re.fullmatch(r"RSS in total, at ([\d.]+) seconds", tip(page)[0])[1]
    assert float(seconds) == pytest.approx(timed.recordings[0].seconds[-1], abs=0.01)
    page.keyboard.press("ArrowUp")
    assert tip(page) == ["live heap in total, at 3 seconds", "script 1.0: 60 MiB"]


def test_a_count_has_a_panel_of_its_own_and_is_drawn_for_both_sides(show):
    threads = {"threads": [n // 100 for n in STEPS]}
    leaking = growing("1.0", 10, signals=threads)
    meter = leaking.recordings[0].series["threads"].meter
    leaking = replace(leaking, signal=meter.signal, count_per_iteration=0.01)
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
    assert span_of(page)[1] == 200
    page.check("#growth")
    page.focus("#chart")
    assert tip(page) == ["live heap gained in the fitted window, at 200 iterations", "1.0: 4 MiB"]
    page.uncheck("#shortest")
    assert span_of(page)[1] == 12_000


@pytest.mark.parametrize(
    ("group", "name", "expected"),
    [
        ("gpu", "host_leak", ["MiB above the bare import", "iterations (steps)"]),
        ("scripts", "strings_1.20.1", ["MiB above the bare import", "iterations (Runs and new sessions)"]),
        (
            "script_shapes",
            "workers_leak_802",
            ["MiB above the bare import", "iterations (Runs and new sessions)"],
        ),
        ("languages", "node_objects_800", ["MiB in total", "iterations (Runs and new sessions)"]),
        ("commands", "counted_leak", ["MiB in total", "iterations (counted in the output)"]),
        ("commands", "timed_leak", ["MiB in total", "seconds of running"]),
        ("servers", "rounds_4000", ["MiB in total", "rounds of load"]),
    ],
)
def test_the_axes_say_what_each_source_measures(show, group, name, expected):
    shown = titles(show(recorded(group, name)))
    assert [shown[0], shown[-1]] == expected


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
    assert press("Tab", "Tab", "Tab").get_attribute("aria-label") == "Compare case, 3.0 on cpu: leak"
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


def test_each_growth_has_a_curve_with_its_name(show):
    page = show(recorded("field", "speech"))
    growths = {name: line for name, line in drawn(page).items() if line["panel"] == "growth"}
    assert {"1.32.0 reachable in piper-tts", "1.32.0 ORT's plans for each input shape"} <= growths.keys()
    first, *_, last = growths["1.32.0 reachable in piper-tts"]["points"]
    assert (last["y"] - first["y"]) / (last["x"] - first["x"]) == pytest.approx(1350, rel=0.1)
    expect(page.get_by_role("checkbox", name="reachable in piper-tts")).to_be_checked()


def test_the_chart_zooms_by_mouse_button_and_key(show):
    page = show(result_of(growing("1.0", 12)))
    box = page.locator(".u-over").bounding_box()
    page.mouse.move(box["x"] + box["width"] / 4, box["y"] + 50)
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"] / 2, box["y"] + 50, steps=4)
    page.mouse.up()
    assert span_of(page) == pytest.approx((3000, 6000), abs=150)
    page.get_by_role("button", name="Show all").click()
    assert span_of(page) == (100, 12_000)
    page.get_by_role("button", name="Zoom in").click()
    assert span_of(page) == (6000, 12_000)
    page.press("#chart", "-")
    assert span_of(page) == (100, 12_000)


@pytest.mark.parametrize("sizes", [(0, 10), (10, 0)])
def test_a_leak_is_orange_and_a_clean_cell_blue_whichever_comes_first(show, sizes):
    cells = [growing(f"{n}.0", size) for n, size in enumerate(sizes)]
    page = show(result_of(*cells, transitions=tuple(edge.as_transition() for edge in find_edges(cells))))
    for each in cells:
        red, _, blue = colour_at(page, *end_of(page, f"{each.version} RSS"))
        assert (red > blue) == (each.verdict == "leak")


def test_back_restores_the_selection_before(show):
    page = show(result_of(growing("1.0", 0), growing("2.0", 5), growing("3.0", 12)))
    page.locator("button.cell.clean").click()
    page.locator(".slot input").nth(1).check()
    page.go_back()
    expect(page.locator("#legend li")).to_have_text(["1.0"])
    page.go_back()
    expect(page.locator("#legend li")).to_have_text(["3.0"])


def is_clear_of_the_pinned_column(page, selector):
    box, pinned = (page.locator(each).first.bounding_box() for each in (selector, "th[scope=row]"))
    return pinned["x"] + pinned["width"] <= box["x"] and box["x"] + box["width"] <= 390


def test_on_a_phone_the_advised_column_is_in_view_and_the_focus_never_hides(show):
    names = ("enable_cpu_mem_arena", "arena_shrinkage", "enable_mem_pattern")
    tried = [replace(growing("1.0", 10), id=name, settings={name: False}) for name in names]
    remedy = Remedy(setting="a=false", effective=True, effect="stops it", paste="", cell=names[-1])
    page = show(advised([growing("1.0", 10), *tried], (remedy,)), viewport={"width": 390, "height": 664})
    assert is_clear_of_the_pinned_column(page, 'input[value="3"]')
    page.focus('input[value="3"]')
    for _ in names:
        page.keyboard.press("ArrowLeft")
        assert is_clear_of_the_pinned_column(page, ":focus")


def test_the_copy_button_copies_the_command_with_the_exact_nightly(show):
    nightly = growing("1.33.0.dev20261230001", 0, source=Origin.NIGHTLY)
    command = ("ortdiff", "run", "a.py", "--versions", "1.22.0,nightly", "--", "nightly")
    page = show(result_of(nightly, command=command), permissions=["clipboard-read", "clipboard-write"])
    page.locator("footer .copy").click()
    expect(page.locator("footer .copy")).to_have_text("Copied")
    copied = page.evaluate("navigator.clipboard.readText()")
    assert copied == "ortdiff run a.py --versions 1.22.0,1.33.0.dev20261230001 -- nightly"


def test_the_chart_follows_the_width_of_the_window(show):
    page = show(ortdiff.load_result(STORED))
    page.set_viewport_size({"width": 390, "height": 664})
    page.wait_for_function("() => document.documentElement.scrollWidth === 390")
    page.wait_for_function("() => shown.lines[0]?.points.at(-1).left < 390")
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
