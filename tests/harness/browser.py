"""Headless Chromium, which trusts its projects' certificates by their pins and no other way."""

import base64
import json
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
    "--disable-renderer-accessibility --disable-field-trial-config "
    "--disable-site-isolation-trials --disable-features=BackForwardCache,RenderDocument,"
    "SpareRendererForSitePerProcess,AutofillServerCommunication,Translate,MediaRouter,"
    "InitialWebUI,WebUIReloadButton,WebUIOmniboxPopup,WebUIOmniboxAimPopup,OptimizationHints,"
    "OptimizationGuideOnDeviceModel,OnDeviceModelPerformanceParams"
).split()
# The pages' scripts run too briefly to repay compiling them to machine code.
FLAGS.append("--js-flags=--no-turbofan --no-maglev --no-sparkplug --min-semi-space-size=32")
DESKTOP, PHONE = (1100, 700), (360, 740)
# Between two looks at a page, each of which costs the browser some work.
PAUSE_SECONDS = 0.1
# Looks again at each change of the page, and gives up after a while.
WATCH = """return new Promise((resolve) => {
    const end = (outcome) => (observer.disconnect(), clearTimeout(timer), resolve(outcome));
    const check = () => { const outcome = look(); if (outcome) end(outcome); };
    const observer = new MutationObserver(check), timer = setTimeout(() => end(look()), 250);
    observer.observe(document, {subtree: true, childList: true, characterData: true});
    check();
});"""
# Styles, layout and clicks are as ever, but no time goes on pixels that nobody looks at.
UNPAINTED = """document.adoptedStyleSheets = [new CSSStyleSheet()];
document.adoptedStyleSheets[0].replaceSync('html { opacity: 0 }');"""
SETTLED = "return !!document.querySelector('main h1') && !document.querySelector('.loading')"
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
        self.devtools("Browser.setDownloadBehavior", behavior="allow",
                      downloadPath=str(self.downloads))
        self.devtools("Page.addScriptToEvaluateOnNewDocument", source=UNPAINTED)
        self.resize(DESKTOP)

    def close(self):
        self.driver.quit()

    def devtools(self, command, **arguments):
        return self.driver.execute_cdp_cmd(command, arguments)

    def run(self, script, *arguments):
        """A function's body. WebDriver's own way compiles a large wrapper for each."""
        call = f"(function () {{ {script}\n}})(...{json.dumps(arguments)})"
        reply = self.devtools("Runtime.evaluate", expression=call, awaitPromise=True,
                              returnByValue=True)
        assert "exceptionDetails" not in reply, reply
        return reply["result"].get("value")

    def watch(self, script, *arguments):
        """Waits within the page, which costs far less than asking it again and again."""
        return self.run(f"const look = () => {{ {script} }}; {WATCH}", *arguments)

    def resize(self, size):
        self.devtools("Emulation.setDeviceMetricsOverride", width=size[0], height=size[1],
                      deviceScaleFactor=1, mobile=False)
        # A chart takes a frame to notice, and another to follow.
        self.run("const frame = () => new Promise(requestAnimationFrame);"
                 "return document.querySelector('canvas') && frame().then(frame).then(frame)")

    def prefer(self, scheme):
        self.devtools("Emulation.setEmulatedMedia",
                      features=[{"name": "prefers-color-scheme", "value": scheme}])

    def settle(self):
        self.until(lambda: self.watch(SETTLED), "the page to load", poll=False)

    def open(self, address):
        """Loads the document anew, even if only the fragment differs."""
        address = address if "://" in address else self.url + address
        document, mark, _ = address.partition("#")
        if mark and self.driver.current_url.partition("#")[0] == document:
            self.driver.get("about:blank")
        self.driver.get(address)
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
        script = """return [...document.querySelectorAll(arguments[0])]
            .some((one) => one.innerText.includes(arguments[1]))"""
        self.until(lambda: self.watch(script, selector, text), repr(text))

    def has_control(self, name):
        return self.run(FIND_CONTROL + "return !!control", name)

    def press(self, name):
        """With the mouse, so the control must be there to be hit."""
        script = FIND_CONTROL + """if (!control) return null;
            control.scrollIntoView({block: 'nearest'});
            const [box] = control.getClientRects();
            const [x, y] = [box.left + box.width / 2, box.top + box.height / 2];
            return control.contains(document.elementFromPoint(x, y)) && [x, y]"""
        self.click_at(*self.until(lambda: self.watch(script, name), f"the control {name}", False))

    def click_at(self, x, y):
        for kind in "mousePressed", "mouseReleased":
            self.devtools("Input.dispatchMouseEvent", type=kind, x=x, y=y, button="left",
                          clickCount=1)

    def enter(self, within="main", submit=False, **values):
        """Text is pasted, which is far cheaper than typing it."""
        for name, value in values.items():
            selector = f"{within} [name='{name}']"
            script = """const control = document.querySelector(arguments[0]);
                if (control?.select) control.focus(), control.select();
                return control?.localName"""
            if self.until(lambda: self.watch(script, selector), selector, False) == "select":
                Select(self.find(selector)).select_by_value(value)
            else:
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
        self.run("document.adoptedStyleSheets = []")
        shot = self.devtools("Page.captureScreenshot", captureBeyondViewport=True, clip=clip)
        self.run(UNPAINTED)
        path.write_bytes(base64.b64decode(shot["data"]))
