"""A browser, which is kept offline."""

import shutil

import pytest


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not installed")
    with playwright.sync_playwright() as driver, driver.chromium.launch(executable_path=program) as chromium:
        yield chromium


@pytest.fixture
def tab(browser):
    with browser.new_context(offline=True) as context:
        page, problems = context.new_page(), []
        page.on("pageerror", lambda problem: problems.append(problem))
        page.set_default_timeout(10_000)
        yield page
    assert problems == []
