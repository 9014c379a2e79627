"""Drives a report that a test has made. The browser is $CHROMIUM, or one on PATH."""

import os
import shutil
import sys
from pathlib import Path

from playwright.sync_api import sync_playwright

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]


def boxes(page, selector):
    return page.eval_on_selector_all(
        selector, "all => all.map(box => box.getBoundingClientRect().toJSON())"
    )


def check_treemap(page, count):
    """The boxes fill the map without overlapping."""
    (whole,) = boxes(page, "#treemap")
    outer = boxes(page, ".box:not(.inner)")
    assert len(outer) == count, outer
    area = sum(box["width"] * box["height"] for box in outer)
    assert abs(area / (whole["width"] * whole["height"]) - 1) < 0.01
    for index, a in enumerate(outer):
        for b in outer[:index]:
            across = min(a["right"], b["right"]) - max(a["left"], b["left"])
            down = min(a["bottom"], b["bottom"]) - max(a["top"], b["top"])
            assert min(across, down) < 1, (a, b)


def background(page, scheme):
    page.emulate_media(color_scheme=scheme)
    return page.evaluate("getComputedStyle(document.body).backgroundColor")


def check_small(page):
    assert page.locator("img").count() == 0
    assert "</script><img src=x>.o" in page.inner_text("#parts")
    assert page.locator("td.native").count() == 8
    check_treemap(page, 2)
    page.click(".box[title^='k/tiles.so']", position={"x": 8, "y": 8})
    check_treemap(page, 2)
    page.click("#parts button:has-text('sm_90 cubin')")
    check_treemap(page, 17)
    assert page.inner_text("#path") == "k.whl › k/tiles.so › sm_90 cubin"
    page.check("#raw")
    page.click("#path button:first-child")
    check_treemap(page, 2)


def check_torch(page):
    """The page has been drawn within five seconds, and names torch's largest parts."""
    milliseconds = page.evaluate("performance.getEntriesByType('navigation')[0].duration")
    print(f"opened in {milliseconds:.0f} ms")
    assert 0 < milliseconds < 5000
    check_treemap(page, 3)
    tables = page.inner_text(".tables")
    for name in [
        "sm_90 cubin",
        "Distributions.cu",
        "vectorized_elementwise_kernel",
        "libtorch_cpu.so",
    ]:
        assert name in tables, name


def main(report, checks):
    names = ["chromium", "chromium-browser", "google-chrome"]
    program = os.environ.get("CHROMIUM") or next(filter(None, map(shutil.which, names)))
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=program, args=QUIET).new_page()
        errors, requests = [], []
        page.on("pageerror", lambda error: errors.append(error))
        page.on("request", lambda request: requests.append(request.url))
        page.goto(report.as_uri())

        assert page.locator("h2").first.inner_text() == "What to cut"
        assert page.locator("#savings code").first.inner_text().startswith("kernpack slim ")
        checks(page)

        assert background(page, "light") == "rgb(255, 255, 255)"
        assert background(page, "dark") == "rgb(20, 24, 29)"
        assert errors == [] and requests == [report.as_uri()], (errors, requests)
    print("the page works")


main(Path(sys.argv[1]).resolve(), {"small": check_small, "torch": check_torch}[sys.argv[2]])
