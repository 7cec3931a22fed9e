"""The headless Chromium on PATH, driven by Playwright, which needs no browser of its own for that."""

from contextlib import contextmanager

from playwright.sync_api import sync_playwright

from tests.support.components import program

# Beside Playwright's own flags, these keep it off the network.
FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
FLAGS += ["--disable-sync", "--no-first-run"]


@contextmanager
def chromium():
    """Skips the test where there is none."""
    path = program("chromium")
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=path, args=FLAGS) as browser:
        yield browser


class Page:
    """A file in a tab of its own. Clicks and keys are real ones, so what they reach must be visible."""

    def __init__(self, browser, file, scheme="light", width=1360):
        self.tab = browser.new_page(color_scheme=scheme, viewport={"width": width, "height": 900})
        self.complaints, self.requests = [], []  # the script's errors, and whatever the page's policy refused
        self.tab.on("pageerror", lambda error: self.complaints.append(error.message))
        self.tab.on("console", lambda message: self.complaints.append(message.text))
        self.tab.on("request", lambda request: self.requests.append(request.url))
        self.tab.goto(file.as_uri())

    def value(self, expression):
        """Once the page has handled the events that are waiting."""
        return self.tab.evaluate(f"new Promise(done => setTimeout(done)).then(() => {expression})")

    def texts(self, selector):
        return self.value(f"[...document.querySelectorAll({selector!r})].map(element => element.textContent)")

    def click(self, selector):
        self.tab.locator(selector).first.click()

    def press(self, *keys):
        for key in keys:
            (self.tab.keyboard.type if len(key) == 1 else self.tab.keyboard.press)(key)
