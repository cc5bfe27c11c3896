"""The Chromium that is installed on this machine, driven by Playwright."""

import contextlib
import os
import shutil
from collections.abc import AsyncIterator

from playwright.async_api import Browser, async_playwright


@contextlib.asynccontextmanager
async def chromium() -> AsyncIterator[Browser]:
    names = (os.environ.get("CHROMIUM", ""), "chromium", "chromium-browser", "google-chrome")
    if (program := next(filter(None, map(shutil.which, names)), None)) is None:
        raise FileNotFoundError("there is no chromium on the path: install it, or set CHROMIUM")
    async with async_playwright() as playwright:
        launch = playwright.chromium.launch(executable_path=program, args=["--disable-gpu"])
        async with await launch as browser:
            yield browser
