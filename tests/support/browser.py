"""Debian's headless browsers: Chromium, driven by Playwright, and Firefox, driven by Selenium through geckodriver.

Clicks and keys are real ones, so what they reach must be visible.
"""

import json
from contextlib import contextmanager
from pathlib import Path

from tests.support.components import program

# Beside the drivers' own settings, these keep the browsers off the network.
FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
FLAGS += ["--disable-sync", "--no-first-run"]
PREFERENCES = {
    "toolkit.telemetry.enabled": False,
    "toolkit.telemetry.unified": False,
    "datareporting.healthreport.uploadEnabled": False,
    "datareporting.policy.dataSubmissionEnabled": False,
    "app.normandy.enabled": False,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "network.dns.disabled": True,
    "network.proxy.type": 0,
}
HEIGHT = 900


class Page:
    """A file in a tab of its own. `complaints` has the script's errors, and whatever the page's policy refused."""

    def value(self, expression):
        """Once the page has handled the events that are waiting."""
        return self.evaluate(f"new Promise(done => setTimeout(done)).then(() => {expression})")

    def texts(self, selector):
        return self.each(selector, "element.textContent")

    def each(self, selector, expression):
        return self.value(f"[...document.querySelectorAll({json.dumps(selector)})].map(element => {expression})")

    def back(self):
        self.evaluate("new Promise(done => { addEventListener('popstate', () => done()); history.back() })")

    @property
    def address(self):
        return self.value("location.hash")


class ChromiumPage(Page):
    def __init__(self, browser, file, address="", width=1360, scheme="light"):
        self.tab = browser.new_page(color_scheme=scheme, viewport={"width": width, "height": HEIGHT})
        self.tab.set_default_timeout(10_000)
        self.complaints = []
        self.tab.on("pageerror", lambda error: self.complaints.append(error.message))
        self.tab.on("console", lambda message: self.complaints.append(message.text))
        self.tab.on("request", lambda request: request.url == file.as_uri() or self.complaints.append(request.url))
        self.tab.goto(file.as_uri() + address)
        self.evaluate, self.reload, self.close = self.tab.evaluate, self.tab.reload, self.tab.close

    def click(self, selector):
        self.tab.locator(selector).first.click()

    def choose(self, name, value):
        self.tab.select_option(f'[name="{name}"]', value)

    def press(self, *keys):
        for key in keys:
            (self.tab.keyboard.type if len(key) == 1 else self.tab.keyboard.press)(key)

    def screenshot(self, file: Path):
        self.tab.screenshot(path=file, full_page=True)


class FirefoxPage(Page):
    def __init__(self, driver, file, address="", width=1360):
        self.driver, self.complaints = driver, []
        self.first = driver.current_window_handle
        driver.switch_to.new_window("tab")
        driver.browsing_context.set_viewport(
            context=driver.current_window_handle, viewport={"width": width, "height": HEIGHT}
        )
        self.handler = driver.script.add_javascript_error_handler(lambda error: self.complaints.append(error.text))
        driver.get(file.as_uri() + address)
        self.reload = driver.refresh

    def evaluate(self, expression):
        return self.driver.execute_script(f"return {expression}")

    def click(self, selector):
        element = self.driver.find_element("css selector", selector)
        self.driver.execute_script("arguments[0].scrollIntoView({block: 'center'})", element)  # from under the header
        element.click()

    def choose(self, name, value):
        self.click(f'[name="{name}"] [value="{value}"]')

    def press(self, *keys):
        from selenium.webdriver import ActionChains, Keys

        typed = (key if len(key) == 1 else getattr(Keys, key.upper()) for key in keys)
        ActionChains(self.driver).send_keys(*typed).perform()

    def screenshot(self, file: Path):
        self.driver.save_full_page_screenshot(str(file))

    def close(self):
        self.driver.script.remove_javascript_error_handler(self.handler)
        self.driver.close()
        self.driver.switch_to.window(self.first)


@contextmanager
def chromium():
    """Yields a function that opens a file. Skips the test where there is no such browser."""
    path = program("chromium")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=path, args=FLAGS) as browser:
        yield lambda *args, **settings: ChromiumPage(browser, *args, **settings)


@contextmanager
def firefox():
    """Like `chromium`. With both programs named, Selenium looks for neither, and so reports nothing of its use."""
    path, geckodriver = program("firefox-esr"), program("geckodriver")
    from selenium import webdriver

    options = webdriver.FirefoxOptions()
    options.binary_location, options.enable_bidi = str(Path(path).resolve()), True
    options.add_argument("-headless")
    for name, value in PREFERENCES.items():
        options.set_preference(name, value)
    with webdriver.Firefox(options, webdriver.FirefoxService(geckodriver)) as driver:
        yield lambda *args, **settings: FirefoxPage(driver, *args, **settings)
