"""Makes the README's picture of the HTML report from a result file.

ortdiff run string_inputs --versions 1.19.2,1.20.1,1.21.0,1.22.0 --iterations 12k --json result.json
python scripts/screenshot.py result.json
"""

import argparse
import os
import shutil
from pathlib import Path

from playwright.sync_api import Browser, Playwright, sync_playwright

import ortdiff

PICTURE = Path(__file__).resolve().parent.parent / "docs" / "report.png"
_BROWSERS = ("chromium", "chromium-browser", "google-chrome")
_WIDTH = 1200
_MARGIN = 12


def find_browser() -> str | None:
    return os.environ.get("ORTDIFF_TEST_BROWSER") or next(filter(None, map(shutil.which, _BROWSERS)), None)


def launch(playwright: Playwright) -> Browser:
    # Playwright already turns background networking off; this keeps any other look-up at home.
    flags = ["--host-resolver-rules=MAP * ~NOTFOUND"]
    return playwright.chromium.launch(executable_path=find_browser(), args=flags)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("result", type=Path)
    parser.add_argument("--output", type=Path, default=PICTURE)
    arguments = parser.parse_args()
    try:
        html = ortdiff.render(ortdiff.load_result(arguments.result), "html")
    except ortdiff.InputError as error:
        parser.error(str(error))
    with sync_playwright() as playwright:
        page = launch(playwright).new_page(viewport={"width": _WIDTH, "height": 900}, color_scheme="light")
        page.set_content(html)
        page.add_style_tag(content="#words, footer { display: none; }")
        box = page.locator("main").bounding_box()
        assert box
        height = box["y"] + box["height"] + _MARGIN
        page.screenshot(
            path=arguments.output, full_page=True, clip={"x": 0, "y": 0, "width": _WIDTH, "height": height}
        )
    print(arguments.output)


if __name__ == "__main__":
    main()
