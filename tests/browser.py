from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import sync_playwright

from tests.support import program

PHONE = {"viewport": {"width": 390, "height": 800}, "is_mobile": True, "has_touch": True}


@contextmanager
def browsing(**device):
    """An empty page in Chromium, with the list `requests`. No script may fail or be forbidden."""
    errors = []
    with sync_playwright() as playwright:
        arguments = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
        browser = playwright.chromium.launch(executable_path=program("chromium"), args=arguments)
        page = browser.new_page(**device)
        page.requests = []
        page.on("request", lambda request: page.requests.append(request.url))
        page.on("pageerror", lambda error: errors.append(error))
        page.on("console", lambda said: "Security Policy" in said.text and errors.append(said.text))
        yield page
    assert errors == []


@contextmanager
def opened(report, **device):
    """A page that is one file. It must ask for nothing else."""
    address = Path(report).as_uri()
    with browsing(offline=True, **device) as page:
        page.goto(address, timeout=120_000)
        yield page
    assert page.requests == [address]


def swipe_up(page, selector):
    """Drags a finger up from the middle of an element, and returns how far the page scrolled."""
    target = page.locator(selector).first
    target.evaluate("target => target.scrollIntoView({block: 'center'})")
    box, before = target.bounding_box(), page.evaluate("scrollY")
    x, y = min(box["x"] + box["width"] / 2, 200), box["y"] + box["height"] / 2
    touch = page.context.new_cdp_session(page)
    for kind, rise in (("Start", 0), *(("Move", n) for n in range(20, 121, 20))):
        points = [{"x": x, "y": y - rise}]
        touch.send("Input.dispatchTouchEvent", {"type": f"touch{kind}", "touchPoints": points})
    page.wait_for_timeout(150)  # a finger that rests before it lifts does not fling the page
    touch.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
    return page.evaluate("scrollY") - before


def fits(page):
    """Whether the page is no wider than a phone."""
    return page.evaluate("document.documentElement.scrollWidth") <= PHONE["viewport"]["width"]


def broken_words(page, selector):
    """The words of up to 14 letters that are split between two lines."""
    return page.evaluate(
        """selector => [...document.querySelectorAll(selector)].flatMap((root) => {
          const texts = document.createTreeWalker(root, NodeFilter.SHOW_TEXT), broken = [];
          while (texts.nextNode()) {
            for (const word of texts.currentNode.data.matchAll(/\\b[a-z]{2,14}\\b/gi)) {
              const range = new Range();
              range.setStart(texts.currentNode, word.index);
              range.setEnd(texts.currentNode, word.index + word[0].length);
              const lines = new Set([...range.getClientRects()].map((box) => box.top));
              if (lines.size > 1) broken.push(word[0]);
            }
          }
          return broken;
        })""",
        selector,
    )
