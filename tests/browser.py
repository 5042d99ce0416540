from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import sync_playwright

from tests.support import program


@contextmanager
def opened(report):
    """The page in Chromium. It must ask for nothing else, and raise no error."""
    address, requests, errors = Path(report).as_uri(), [], []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=program("chromium"), args=["--host-resolver-rules=MAP * ~NOTFOUND"]
        )
        page = browser.new_page(offline=True)
        page.on("request", lambda request: requests.append(request.url))
        page.on("pageerror", lambda error: errors.append(error))
        page.goto(address, timeout=120_000)
        yield page
    assert (requests, errors) == ([address], [])
