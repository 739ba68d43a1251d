"""Headless Chromium, which trusts its projects' certificates by their pins and no other way."""

import base64
import os
import shutil
import time

from selenium import webdriver
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys
from selenium.webdriver.support.select import Select

from harness.programs import wait_for
from harness.project import link_fields

MISSING = "the dashboard's tests need chromium and chromedriver on the PATH"
FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --disable-dev-shm-usage --no-proxy-server "
    "--force-prefers-reduced-motion --hide-scrollbars --disable-extensions --disable-default-apps "
    "--disable-software-rasterizer --disable-smooth-scrolling --kiosk "
    "--disable-site-isolation-trials --disable-features=BackForwardCache,RenderDocument,"
    "InitialWebUI,WebUIReloadButton,WebUIOmniboxPopup,WebUIOmniboxAimPopup,OptimizationHints"
).split()
DESKTOP, PHONE = (1100, 700), (360, 740)
# Between two looks at a page, each of which costs the browser some work.
PAUSE_SECONDS = 0.1
# A button, link, label or summary by its name: in the dialog, if one is open.
FIND_CONTROL = """const control = [...(document.querySelector('dialog') ?? document)
    .querySelectorAll('button, a, label, summary')]
    .findLast((one) => (one.ariaLabel ?? one.innerText.trim()) === arguments[0]);"""


def is_installed():
    return bool(shutil.which("chromium") and shutil.which("chromedriver"))


def spki_pin(project):
    pin = base64.urlsafe_b64decode(link_fields(project.join_link)["pin"] + "=")
    return base64.b64encode(pin).decode()


class Browser:
    def __init__(self, folder, *projects):
        self.url, self.downloads = f"https://127.0.0.1:{projects[0].port}", folder / "downloads"
        options = webdriver.ChromeOptions()
        options.binary_location = shutil.which("chromium")
        options.add_experimental_option(
            "prefs", {"credentials_enable_service": False, "autofill.profile_enabled": False})
        options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
        for flag in [
            *FLAGS,
            *["--no-sandbox"] * (os.geteuid() == 0),
            f"--user-data-dir={folder / 'profile'}",
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
            "--ignore-certificate-errors-spki-list=" + ",".join(map(spki_pin, projects)),
        ]:
            options.add_argument(flag)
        self.driver = webdriver.Chrome(
            service=Service(shutil.which("chromedriver")), options=options
        )
        self.run = self.driver.execute_script
        self.devtools("Browser.setDownloadBehavior", behavior="allow",
                      downloadPath=str(self.downloads))
        self.resize(DESKTOP)

    def close(self):
        self.driver.quit()

    def devtools(self, command, **arguments):
        return self.driver.execute_cdp_cmd(command, arguments)

    def resize(self, size):
        self.devtools("Emulation.setDeviceMetricsOverride", width=size[0], height=size[1],
                      deviceScaleFactor=1, mobile=False)

    def prefer(self, scheme):
        self.devtools("Emulation.setEmulatedMedia",
                      features=[{"name": "prefers-color-scheme", "value": scheme}])

    def settle(self):
        script = "return document.querySelector('main h1') && !document.querySelector('.loading')"
        self.until(lambda: self.run(script), "the page to load", poll=False)

    def open(self, address):
        """Loads the document anew, even if only the fragment differs."""
        if "#" in address:
            self.driver.get("about:blank")
        self.driver.get(address if "://" in address else self.url + address)
        self.settle()

    def go(self, path):
        """As the Back button would, which costs far less than loading the document."""
        self.run("history.pushState(null, '', arguments[0]); dispatchEvent(new Event('popstate'))",
                 path)
        self.settle()

    def poll_now(self):
        """As on coming back to the tab, so that no test waits out a pause."""
        self.run("document.dispatchEvent(new Event('visibilitychange'))")

    def find(self, selector):
        return wait_for(lambda: self.driver.find_elements(By.CSS_SELECTOR, selector), selector)[0]

    def texts(self, selector):
        return self.run(
            "return [...document.querySelectorAll(arguments[0])].map((one) => one.innerText)",
            selector,
        )

    def rows(self, label):
        return self.run(
            "return [...document.querySelectorAll(`[aria-label='${arguments[0]}'] tbody tr`)]"
            ".map((row) => [...row.cells].map((cell) => cell.textContent))",
            label,
        )

    def until(self, condition, what, poll=True):
        def look():
            if outcome := condition():
                return outcome
            if poll:
                self.poll_now()
            time.sleep(PAUSE_SECONDS)

        try:
            return wait_for(look, what, 30)
        except AssertionError as error:
            raise AssertionError(f"{error}, on a page that says {self.texts('body')}") from None

    def see(self, text, selector="body"):
        self.until(lambda: any(text in seen for seen in self.texts(selector)), repr(text))

    def has_control(self, name):
        return self.run(FIND_CONTROL + "return !!control", name)

    def press(self, name):
        """With the mouse, so the control must be there to be hit."""
        script = FIND_CONTROL + """if (!control) return null;
            control.scrollIntoView({block: 'nearest'});
            const [box] = control.getClientRects();
            const [x, y] = [box.left + box.width / 2, box.top + box.height / 2];
            return control.contains(document.elementFromPoint(x, y)) && [x, y]"""
        self.click_at(*self.until(lambda: self.run(script, name), f"the control {name}", False))

    def click_at(self, x, y):
        for kind in "mousePressed", "mouseReleased":
            self.devtools("Input.dispatchMouseEvent", type=kind, x=x, y=y, button="left",
                          clickCount=1)

    def enter(self, within="main", submit=False, **values):
        """Text is pasted, which is far cheaper than typing it."""
        for name, value in values.items():
            control = self.find(f"{within} [name='{name}']")
            if control.tag_name == "select":
                Select(control).select_by_value(value)
            else:
                self.run("arguments[0].focus(); arguments[0].select()", control)
                self.devtools("Input.insertText", text=value)
        if submit:
            self.keys(Keys.ENTER)

    def keys(self, *keys):
        webdriver.ActionChains(self.driver).send_keys(*keys).perform()

    def focused(self):
        return self.run("const on = document.activeElement;"
                        "return on.ariaLabel ?? (on.id || on.name || on.innerText)")

    def download(self, control, file_name):
        self.press(control)
        path = self.downloads / file_name
        wait_for(lambda: path.exists() and not list(self.downloads.glob("*.crdownload")), file_name)
        content = path.read_bytes()
        path.unlink()
        return content

    def complaints(self):
        """What the console has said since this was last asked."""
        return [entry["message"] for entry in self.driver.get_log("browser")
                if entry["level"] in ("SEVERE", "WARNING")]

    def screenshot(self, path):
        width, height = self.run("return [innerWidth, document.documentElement.scrollHeight]")
        clip = {"x": 0, "y": 0, "width": width, "height": height, "scale": 1}
        shot = self.devtools("Page.captureScreenshot", captureBeyondViewport=True, clip=clip)
        path.write_bytes(base64.b64decode(shot["data"]))
