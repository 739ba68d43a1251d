"""Every page of the dashboard, and every action, in Chromium against a real server."""

import json
import os
from pathlib import Path

import pytest
from selenium.webdriver.common.keys import Keys

from harness.browser import DESKTOP, MISSING, PHONE, Browser, is_installed
from harness.programs import ROOT, wait_for
from harness.project import Project, link_fields
from harness.showcase import GREATEST, MARKS, Showcase, Volunteer, markup, tour_outputs

pytestmark = pytest.mark.skipif(not is_installed(), reason=MISSING)

AUDIT = (ROOT / "tests/e2e/audit_page.js").read_text()
PLOTTED = """const chart = Chart.getChart(document.querySelector('canvas'));
return chart && !chart.canvas.parentNode.hidden && Object.fromEntries(chart.data.datasets.map(
  ({label, data}) => [label, data.map(({x, y}) => [x, y])]));"""
ONE_UNIT = [{"params": {}}]


@pytest.fixture(scope="module")
def site(tmp_path_factory, bundles):
    project = Showcase(tmp_path_factory.mktemp("showcase"), bundles)
    yield project
    assert not project.close()


@pytest.fixture(scope="module")
def new_site(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("new"), joining="invitation")
    project.server.start()
    yield project
    assert not project.close()


@pytest.fixture(scope="module")
def chromium(tmp_path_factory, site, new_site):
    browser = Browser(tmp_path_factory.mktemp("chromium"), site, new_site)
    browser.open("/login")
    yield browser
    browser.close()


@pytest.fixture
def page(chromium):
    """Logged out. The console may say nothing that the test has not accounted for."""
    chromium.run("""sessionStorage.clear(); localStorage.clear();
        return import('/static/lib/session.js').then(({logOut}) => logOut())""")
    chromium.go("/login")
    chromium.complaints()
    yield chromium
    assert chromium.complaints() == []


def log_in(page, link):
    page.go("/login#" + link.partition("#")[2])
    page.see("Log out")


@pytest.fixture
def admin(page, site):
    log_in(page, site.admin_link)
    return page


def expect_refusals(page, *statuses):
    """Chromium logs each refused request, however well the page takes it."""
    said = page.complaints()
    assert said and all(any(f"status of {s}" in line for s in statuses) for line in said), said


def join_command(page):
    return page.texts(".join .command code")[0]


def pages_of(site):
    """Each page, with text that only its own data can put there."""
    return {
        "/": [markup("project"), markup("about"), "sweep", "ada", markup("model"), "Throughput"],
        "/batches": ["secret", "100% of 40 units", "1 failed"],
        "/batches/odd": [markup("column"), markup("label"), markup("message"), "it is paused"],
        "/batches/odd?view=units": [markup("label"), "failed", "open"],
        "/batches/odd?view=failed": [markup("label"), markup("message")],
        "/batches/sweep?view=plot": ["40 results"],
        "/batches/odd/units/2": [markup("label"), markup("model"), "Disagreements"],
        "/batches/odd/units/3": ["Why it failed", markup("message")],
        "/hosts": [markup("host"), markup("model"), "online"],
        f"/hosts/{site.ada.welcome['host']}": [markup("host"), markup("model"), "Agreed reports"],
        "/leaderboard": ["ada", "cyd"],
        f"/accounts/{site.ada.id}": [markup("model"), "odd"],
        "/invitations": ["New invitation"],
        "/reference": ["/batches/{batch}/results"],
        "/login": ["Your link or token"],
    }


def test_every_page_shows_its_data_as_text_legibly_and_within_the_screen(admin, site):
    looks = [(PHONE, "dark"), (DESKTOP, "light")]
    for number, (path, texts) in enumerate(pages_of(site).items()):
        admin.go(path)
        for text in texts:
            admin.see(text, "main")
        assert admin.driver.title.endswith(markup("project"))
        # Each page begins in the look that the last one ended in, which spares drawing it again.
        looks.reverse()
        for size, scheme in looks:
            admin.resize(size)
            admin.prefer(scheme)
            assert admin.run(AUDIT) == [], f"{path} at {size}"
            if folder := os.environ.get("LULL_SCREENSHOTS"):
                admin.screenshot(Path(folder) / f"{number}-{scheme}.png")
    admin.resize(DESKTOP)
    admin.prefer("light")


def test_the_audit_finds_what_it_looks_for(page):
    page.run("""const [bad, button] = ['p', 'button'].map((tag) => document.createElement(tag));
        bad.id = 'planted'; bad.append('faint', button);
        bad.style.cssText = 'color: #ccc; background: #fff; width: 3000px';
        document.querySelector('main').append(bad)""")
    kinds = [fault.partition(":")[0] for fault in page.run(AUDIT)]
    assert sorted(kinds) == ["contrast", "markup", "nameless", "sideways"]


def test_the_server_answers_each_page_s_address_with_the_dashboard(site):
    for path in pages_of(site):
        connection = site.connect()
        connection.request("GET", path)
        reply = connection.getresponse()
        assert (reply.status, reply.read()) == (200, (ROOT / "web/index.html").read_bytes())
        connection.close()


def test_a_stranger_sees_no_host_and_nothing_private(page, site):
    for path in ["/", "/batches", "/batches/odd", "/batches/odd/units/2", "/hosts", "/leaderboard",
                 f"/accounts/{site.ada.id}", f"/hosts/{site.ada.welcome['host']}", "/invitations"]:
        page.go(path)
        [text] = page.texts("main")
        assert markup("host") not in text and "secret" not in text, path
        assert not {"Resume", "Cancel", "Bar devices", "Invite"} & set(page.texts("button"))
    page.go("/batches/odd/units/4")
    page.see("Shown once the unit is settled")


def test_the_join_link_opens_the_front_page_with_a_command_to_copy(page, site):
    link = site.join_link.replace("serial=0", "serial=3,later=field")
    page.open(link)
    assert join_command(page) == f"sudo lull-agent join {link}"
    page.devtools("Browser.grantPermissions",
                  permissions=["clipboardReadWrite", "clipboardSanitizedWrite"])
    page.press("Copy the join command")
    page.see("Copied")
    assert page.run("return navigator.clipboard.readText()") == f"sudo lull-agent join {link}"
    page.see("package installed, this is all that it takes")
    assert "lull/install" not in page.texts(".join")[0]
    page.press("With the tarball, and no root")
    assert page.texts(".join li code") == ["lull/install --service --autostart",
                                           f"lull-agent join {link}"]
    assert page.run("return performance.getEntriesByType('resource').map(({name}) => name)"
                    ".filter((name) => !name.startsWith(location.origin + '/'))") == []


def test_an_admin_s_token_logs_in_and_is_shown_nowhere(page, site):
    page.go("/#" + site.admin_link.partition("#")[2])
    assert page.has_control("Log out")
    assert page.driver.current_url == page.url + "/"
    assert join_command(page) == f"sudo lull-agent join {site.join_link}"
    assert site.token not in page.driver.page_source
    assert page.run("return localStorage.length") == 0


def test_an_account_s_link_adds_a_host_and_leads_to_its_page(page, site):
    link = site.link_with(site.ada.welcome["account_token"])
    page.go("/#" + link.partition("#")[2])
    assert join_command(page) == f"sudo lull-agent join {link}"
    assert "#" not in page.driver.current_url and not page.has_control("Log out")
    page.press("See your own page")
    page.see("ada", "h1")


def test_a_bad_link_says_why_and_never_reaches_a_command(page, site):
    fragment = site.admin_link.partition("#")[2]
    for damaged in fragment[:-1], fragment.replace("v=1", "v=1,x=$(reboot)"):
        page.go("/#" + damaged)
        page.see("damaged or cut short")
        assert "#" not in page.driver.current_url
        assert join_command(page) == f"sudo lull-agent join {site.join_link}"
    page.go("/#" + fragment.replace(site.token, "A" * 43))
    page.see("The link that you followed does not work")
    expect_refusals(page, 401)


def test_logging_in_and_out(page, site, new_site):
    page.go("/batches/secret")
    page.see("a private one needs a token")
    page.find("main a.primary").click()
    for pasted, cause in [("nonsense", "neither a whole link nor a token"),
                          (site.join_link, "holds no token"),
                          (new_site.admin_link, "its token was not sent here"),
                          (site.ada.welcome["token"], "role host cannot log in")]:
        page.enter(secret=pasted, submit=True)
        page.see(cause, "[role=alert]")
    reader = site.issue("reader")
    page.press("Stay logged in after this tab is closed")
    page.enter(secret=f' "{site.link_with(reader["token"])}" ', submit=True)
    page.see("secret", "h1")
    assert page.run("return localStorage['lull.token']") == reader["token"]
    page.press("Log out")
    page.see("Log in")
    assert reader["token"] not in page.run("return JSON.stringify([localStorage, sessionStorage])")

    page.go("/login?then=//elsewhere.invalid")
    page.enter(secret=reader["token"], submit=True)
    page.see("secret", ".batches")
    assert page.driver.current_url == page.url + "/batches"
    site.call("POST", f"/tokens/{reader['id']}/revoke")
    page.see("you are logged out")
    page.see("The public ones")
    expect_refusals(page, 401, 404)


def test_what_is_not_there_says_so(page):
    for path, cause in [("/nowhere", "no page at this address"), ("/accounts/999", "no such"),
                        ("/batches/sweep/units/41", "sweep has no unit 41")]:
        page.go(path)
        page.see(cause, "main")
        assert page.texts("h1") == ["Not found"]
    expect_refusals(page, 404)


def test_results_are_paged_filtered_and_downloaded(page, site):
    def expect(rows):
        wanted = [[row["unit"], *row["params"].values(), *row["result"].values()] for row in rows]
        page.until(lambda: [list(map(float, row)) for row in page.rows("Results")] == wanted,
                   f"{len(wanted)} rows")

    page.go("/batches/sweep")
    expect(site.sweep[:25])
    page.press("Next")
    expect(site.sweep[25:])
    page.press("Previous")
    expect(site.sweep[:25])

    page.enter(column="temperature", operator=">=", value="warm", submit=True)
    page.see("warm", "[role=alert]")
    expect_refusals(page, 400, 422)
    page.enter(value="2.5", submit=True)
    warm = [row for row in site.sweep if row["params"]["temperature"] >= 2.5]
    expect(warm)
    lines = page.download("NDJSON", "sweep.ndjson").splitlines()
    assert [json.loads(line) for line in lines] == warm
    page.enter(operator="<", value="2", submit=True)
    page.see("No result matches")
    page.press("Remove the filter temperature<2")
    expect(warm)

    # Replies as short as those of a large batch whose matches are far apart.
    page.run("""const real = window.realFetch = fetch;
        window.fetch = (url, options) => real(url.replace(/limit=\\d+/, 'limit=1'), options)""")
    page.go("/batches/sweep?where=size==8")
    expect(site.sweep[20:])
    page.run("window.fetch = window.realFetch")


def test_a_private_batch_downloads_with_the_token(admin, site):
    admin.go("/batches/secret")
    served = site.call("GET", "/batches/secret/results?format=csv").body
    assert admin.download("CSV", "secret.csv") == served


def test_huge_integers_and_nan_are_shown_exactly(page):
    page.go("/batches/odd")
    page.see("NaN")
    assert page.rows("Results")[0].count(str(GREATEST)) == 2
    page.press("1")
    page.see("A quorum agreed")
    assert page.texts("dd").count(str(GREATEST)) == 2 and "NaN" in page.texts("dd")
    assert page.download("marks (64 B)", "odd-1-marks") == MARKS


def test_a_plot_holds_the_results_on_the_chosen_axes(page, site):
    def expect(wanted):
        page.until(lambda: page.run(PLOTTED) == wanted, "the plot")

    def by_size(field):
        return {str(size): [[row["params"]["temperature"], row["result"][field]]
                            for row in site.sweep if row["params"]["size"] == size]
                for size in (4, 8)}

    page.go("/batches/sweep")
    page.press("Plot")
    expect(by_size("energy"))
    page.press("Log y")
    page.see("Nothing to plot")
    page.enter(y="magnetisation")
    expect(by_size("magnetisation"))
    page.go(page.driver.current_url)
    expect(by_size("magnetisation"))
    chart = "Chart.getChart(document.querySelector('canvas'))"
    assert page.run(f"return {chart}.scales.y.type") == "logarithmic"
    assert "magnetisation against temperature. Where size is 4" in page.find(
        "canvas").get_attribute("aria-label")

    page.enter(x="size", series="temperature")
    page.until(lambda: "1 to 1.2" in page.run(PLOTTED), "twenty temperatures to share series")
    page.enter(x="unit", series="")
    page.until(lambda: list(page.run(PLOTTED)) == ["(none)"], "one series")
    page.click_at(*page.run(f"""const chart = {chart}; chart.canvas.scrollIntoView();
        const box = chart.canvas.getBoundingClientRect(), point = chart.getDatasetMeta(0).data[29];
        return [box.left + point.x, box.top + point.y]"""))
    page.see("Unit 30", "h1")

    page.go("/batches/odd?view=plot&x=n&y=scaled")
    page.see("Left out: 1 that")
    expect({"(none)": [[2, 0.5]]})


def test_more_results_than_points_are_sampled(page):
    page.go("/batches/sweep?view=plot&x=unit&points=10")
    page.see("10 results, sampled evenly from 40.")
    [points] = page.run(PLOTTED).values()
    assert [(unit - 1) // 4 for unit, _ in points] == list(range(10))


def test_a_plot_fills_as_results_come(page, site):
    hal = Volunteer(site, "hal")
    site.open_batch("growing", [{"params": {"n": n}} for n in (1, 2)], [hal], quorum=1, public=True)
    page.go("/batches/growing?view=plot&x=n")
    page.see("No results yet")
    for total, wanted in (5, [[1, 5]]), (6, [[1, 5], [2, 6]]):
        hal.work(tour_outputs(total))
        page.until(lambda: page.run(PLOTTED) == {"(none)": wanted}, "another point")


def test_a_unit_shows_who_disagreed_and_where(page):
    page.go("/batches/odd?view=units")
    page.press("Disputed")
    page.until(lambda: [row[0] for row in page.rows("Units")] == ["2"], "the disputed unit")
    page.press("2")
    page.see("Between task 1 (ada) and task 2 (bob)")
    page.see("sum is 7 in one report and 8 in the other")
    assert [row[1:3] for row in page.rows("Tasks")] == [
        ["agreed", "ada"], ["disagreed", "bob"], ["agreed", "cyd"]]


def test_the_charts_add_up_to_the_work_that_was_done(page, site):
    page.go("/?span=day")
    page.press("Throughput as a table")
    valid = site.call("GET", "/stats").json()["units"]["valid"]
    assert valid >= 43
    page.until(lambda: sum(int(row[1]) for row in page.rows("Throughput")) == valid, "the sum")
    page.press("Month")
    page.until(lambda: page.run("""const [first, second] = Chart.getChart(
        document.querySelector('canvas')).data.datasets[0].data;
        return second.x - first.x === 7200e3"""), "the month's steps")


def test_the_reference_has_every_operation(page, site):
    paths = site.call("GET", "/openapi.json").json()["paths"]
    page.go("/reference")
    page.run("document.querySelectorAll('.operation').forEach((one) => { one.open = true })")
    count = sum(map(len, paths.values()))
    page.until(lambda: len(page.texts(".operation .command")) == count, "each to be drawn")
    assert not any(word in page.texts("main")[0] for word in ["undefined", "[object"])
    page.enter(find="post bars lift")
    assert page.texts(".operation summary > code") == ["/bars/{bar}/lift"]


def test_a_batch_is_paused_resumed_retried_and_cancelled(admin, site):
    dan = Volunteer(site, "dan")
    site.open_batch("steered", ONE_UNIT * 2, [dan], quorum=1)
    dan.work("it broke")
    admin.go("/batches/steered?view=failed")
    admin.see("it broke", "td")
    for button, state in ("Pause", "paused"), ("Resume", "running"):
        admin.press(button)
        admin.see(state, ".heading .badge")
        assert site.batch("steered")["state"] == state
    admin.press("Retry failed")
    admin.see("No unit has failed")
    assert site.batch("steered")["units"]["open"] == 2

    admin.press("Cancel")
    admin.see("2 open units will never run", "dialog")
    assert admin.focused() == "Keep it"
    admin.keys(Keys.ESCAPE)
    admin.until(lambda: admin.focused() == "Cancel", "the focus to come back")
    assert site.batch("steered")["state"] == "running"
    admin.press("Cancel")
    admin.press("Cancel the batch")
    admin.see("cancelled", ".heading .badge")
    assert site.batch("steered")["state"] == "cancelled"


def test_a_held_batch_says_why_and_is_resumed_only_after_a_question(admin, site):
    ivy = Volunteer(site, "ivy")
    site.open_batch("doomed", ONE_UNIT * 9, [ivy], quorum=1, trial=True)
    ivy.work(*["it broke"] * 8)
    admin.go("/batches")
    admin.see("It is held, because 8 units failed in its trial")
    admin.press("doomed")
    admin.press("Resume")
    admin.see("Run the rest of doomed?", "dialog")
    assert site.batch("doomed")["state"] == "held"
    admin.press("Run the rest")
    admin.see("running", ".heading .badge")


def test_a_submitter_cannot_steer_another_s_batch(page, site):
    log_in(page, site.link_with(site.issue("submitter", account="lab")["token"]))
    page.go("/batches/odd")
    assert page.texts(".heading button") == []


def test_a_bar_is_counted_first_then_made_and_lifted(admin, site):
    eve, fay = Volunteer(site, "eve", model="Faulty 9000"), Volunteer(site, "fay")
    site.open_batch("tainted", ONE_UNIT, [eve, fay])
    for volunteer in eve, fay:
        volunteer.work(tour_outputs(1))
    admin.go("/hosts")
    admin.press("Bar devices")
    admin.press("Count them first")
    admin.see("needs a model, a driver, a host or an account", "dialog")
    expect_refusals(admin, 400, 422)
    admin.enter("dialog", model="Faulty 9000", reason=markup("reason"))
    admin.press("Count them first")
    admin.see("Bar 1 device?", "dialog")
    admin.see("1 agreed report will be withdrawn", "dialog")
    assert site.call("GET", "/bars").json()["bars"] == []
    admin.press("Bar them")
    admin.see(markup("reason"), "td")
    wait_for(lambda: site.batch("tainted")["withdrawn"] == 1, "the result to be withdrawn")

    admin.enter(account="eve", submit=True)
    admin.until(lambda: [row[:2] for row in admin.rows("Hosts")] == [["eve", "onlinebarred"]],
                "the one barred host")
    admin.press("Lift bar 1")
    admin.see("Lifted")
    assert site.call("GET", "/bars").json()["bars"] == []


def test_a_host_on_probation_is_pardoned(admin, site):
    number = Volunteer(site, "gus").welcome["host"]
    assert not site.server.stop()
    site.sql("UPDATE device SET probation_left = 10 WHERE host_id = ?", number)
    site.server.start()
    admin.go(f"/hosts/{number}")
    admin.see("10 reports")
    admin.press("Pardon")
    admin.press("Pardon it")
    admin.see("Pardoned")
    assert site.call("GET", f"/hosts/{number}").json()["devices"][0]["probation_left"] == 0


def test_an_invitation_is_made_used_and_revoked(admin, site):
    admin.go("/invitations")
    admin.enter(label=markup("guest"), uses="2")
    admin.press("Invite")
    link = admin.find(".command code").get_property("innerText")
    admin.go("/#" + link.partition("#")[2])
    admin.see("You are invited")
    assert join_command(admin) == f"sudo lull-agent join {link}"
    assert "#" not in admin.driver.current_url
    site.add_agent(link, start=False)

    admin.go("/invitations")
    assert admin.rows("Invitations")[0][:3] == [markup("guest"), "good", "1 of 2"]
    admin.press(f"Revoke {markup('guest')}")
    admin.press("Revoke it")
    admin.see("No invitations")
    assert site.call("POST", "/agent/join", {}, token=link_fields(link)["token"]).status == 401


def test_a_new_project_by_invitation_has_nothing_to_show_and_says_so(page, new_site):
    page.open(new_site.join_link)
    for text in ["Joining is by invitation", "No batch to show", "Nobody has credit yet",
                 "No device has joined yet"]:
        page.see(text)
    assert page.texts(".command") == [] and page.run(AUDIT) == []
    link = new_site.link_with(new_site.issue("invite")["token"])
    page.go("/#" + link.partition("#")[2])
    assert join_command(page) == f"sudo lull-agent join {link}"
    page.open("/login")


def test_the_keyboard_reaches_the_content_and_the_theme_is_kept(page):
    def background():
        return page.run("return getComputedStyle(document.documentElement).backgroundColor")

    page.prefer("dark")
    dark = background()
    page.prefer("light")
    assert background() != dark
    page.press("Theme: system. Switch to light")
    page.keys(Keys.SPACE)
    page.open("/batches")
    assert background() == dark

    page.keys(Keys.TAB)
    assert page.focused() == "skip"
    page.keys(Keys.ENTER, Keys.TAB)
    first = page.texts(".batches a")[0]
    assert page.focused() == first
    assert page.run("return getComputedStyle(document.activeElement).outlineStyle") == "solid"
    page.keys(Keys.ENTER)
    page.see(first, "h1")
    assert page.focused() == "main"
    page.driver.back()
    page.see("Batches", "h1")
    page.press("Theme: dark. Switch to system")
    assert background() != dark


def test_polling_keeps_focus_and_selection_and_stops_out_of_view(admin, site):
    def count_calls():
        return admin.run("return window.calls")

    admin.go("/batches")
    admin.run("""const real = window.realFetch = fetch; window.calls = 0;
        window.fetch = (...given) => (window.calls++, real(...given));
        document.querySelector('a[href="/batches/sweep"]').focus()""")
    site.open_batch("newer", ONE_UNIT, [site.bob])
    admin.see("newer")
    assert admin.focused() == "sweep"

    admin.run("getSelection().selectAllChildren(document.querySelector('.batches li'))")
    selected = admin.run("return getSelection().toString()")
    site.call("POST", "/batches/newer/cancel")
    before = count_calls()
    admin.until(lambda: count_calls() >= before + 3, "polls to come and go")
    assert admin.run("return getSelection().toString()") == selected
    admin.run("getSelection().removeAllRanges()")
    admin.see("cancelled", ".batches li:first-child")

    admin.run("Object.defineProperty(document, 'hidden', {value: true, configurable: true})")
    before = count_calls()
    for _ in range(5):
        # As long as a poll takes, so that none is passed over for one that is under way.
        admin.run("return window.realFetch('/api/v1/batches').then((reply) => reply.text())")
        admin.poll_now()
    assert count_calls() == before
    admin.run("delete document.hidden")
    admin.until(lambda: count_calls() > before, "polling to go on")
    admin.run("window.fetch = window.realFetch")


def test_a_page_outlasts_its_server_s_absence(page, site):
    page.go("/batches")
    assert not site.server.stop()
    page.see("The server is not answering")
    assert "sweep" in page.texts("main")[0]
    page.press("Leaderboard")
    page.see("This could not be loaded")
    site.server.start()
    page.see("ada", "td")
    assert page.texts("#offline") == [""]
    assert all("net::ERR_" in line for line in page.complaints())
