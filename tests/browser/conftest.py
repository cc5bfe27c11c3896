"""Tests of the web page in a real Chromium. Run by `make test-browser`."""

import pytest
from playwright.async_api import expect

from tests.integration.conftest import cluster, crds, proxy, start_operator  # noqa: F401
from tests.support.local import PATIENCE
from tools.browser import chromium

expect.set_options(timeout=PATIENCE * 1000 / 2)


@pytest.fixture(scope="session")
async def browser():
    async with chromium() as started:
        yield started


@pytest.fixture
async def page(browser):
    """A tab that must raise no error, break no rule of its policy, and load from nowhere else."""
    problems = []
    async with await browser.new_context(viewport={"width": 1280, "height": 900}) as context:
        tab = await context.new_page()
        tab.on("pageerror", problems.append)
        tab.on("dialog", problems.append)
        tab.on("console", lambda line: "Security Policy" in line.text and problems.append(line))
        tab.on("request", lambda r: r.url.startswith("http://127.0.0.1:") or problems.append(r))
        yield tab
    assert problems == []
