"""The requests that each of the dashboard's pages makes, as web/pages/ has them, with checks."""

import json
from urllib.parse import urlencode

from server_check import require, right_words

BATCH = "results"
ROWS, LEADERS, SAMPLE, GLANCE = 25, 50, 4000, 64
MOST_CALLS_A_PAGE = 10


class Browser:
    """One connection, on which a page's requests go one after another."""

    def __init__(self, project, token=None, source="127.0.0.1"):
        self.connection = project.connect(source)
        self.headers = {"Authorization": f"Bearer {token}"} if token else {}

    def close(self):
        self.connection.close()

    def open(self, path, **query):
        given = {key: value for key, value in query.items() if value is not None}
        url = f"/api/v1{path}?{urlencode(given, doseq=True)}"
        self.connection.request("GET", url, headers=self.headers)
        response = self.connection.getresponse()
        require(response.status == 200, f"{url} answered {response.status}")
        return response

    def get(self, path, **query):
        return json.load(self.open(path, **query))

    def lines(self, path, **query):
        return [json.loads(line) for line in self.open(path, **query).read().splitlines()]

    def gather(self, path, key, limit=ROWS, after=None, **query):
        """Goes on past short pages, as web/lib/api.js does."""
        found = []
        for _ in range(MOST_CALLS_A_PAGE):
            page = self.get(path, limit=limit - len(found), after=after, **query)
            found, after = found + page[key], page["next"]
            if after is None or len(found) == limit:
                break
        return found


def same(what, found, expected):
    require(found == expected, f"{what}: {str(found)[:200]} is not {str(expected)[:200]}")


def check_flat(rows):
    for unit, n, _, *words in rows:
        same(f"unit {unit}", [n, *map(int, words)], [unit, *right_words(unit)])


def front(browser, size):
    stats = browser.get("/stats")
    same("registered hosts", stats["hosts"]["registered"], size.hosts)
    require(stats["units"]["valid"] >= size.results, "too few units are valid")
    require(browser.get("/stats/history", span="hour")["points"], "there is no history")
    require(browser.get("/batches")["batches"], "no batch is listed")
    same("leaders", len(browser.get("/leaderboard", limit=5)["accounts"]), 5)
    browser.get("/stats")


def history(span):
    def page(browser, _):
        points = browser.get("/stats/history", span=span)["points"]
        require(sum(point["units"] for point in points), f"the {span} shows no units")

    return page


def batches(is_last):
    def page(browser, size):
        listed = browser.get("/batches", before=2 if is_last else None)["batches"]
        if is_last:
            same("the oldest batch", [batch["name"] for batch in listed], [BATCH])
        else:
            require(len(listed) >= min(size.waiting_batches, 100), "too few batches are listed")

    return page


def open_batch(browser, size):
    same("valid units", browser.get(f"/batches/{BATCH}")["units"]["valid"], size.results)


def waiting_batch(browser, _):
    require(browser.get("/batches/waiting-0")["waiting"], "the batch does not say why it waits")


def results(first, where=lambda size: None, count=ROWS):
    """The first unit to be shown and the condition both depend on the size."""

    def page(browser, size):
        path, query = f"/batches/{BATCH}/results", {"format": "json", "where": where(size)}
        open_batch(browser, size)
        same("columns", len(browser.get(path, format="json", limit=1)["columns"]), 11)
        after = None if query["where"] else first(size) - 1
        rows = browser.gather(path, "rows", after=after, **query)
        same("units", [row[0] for row in rows], list(range(first(size), first(size) + count)))
        check_flat(rows)

    return page


def plot(is_filtered, sample=SAMPLE):
    def page(browser, size):
        path, above = f"/batches/{BATCH}/results", size.results // 2 * is_filtered
        open_batch(browser, size)
        check_flat(browser.get(path, format="json", sample=GLANCE)["rows"])
        query = {"columns": "unit,n,words[0]", "where": f"n>{above}" if is_filtered else None}
        rows = browser.get(path, format="json", sample=sample, **query)["rows"]
        wanted = min(sample, size.results) // (1 + is_filtered)
        require(abs(len(rows) - wanted) <= is_filtered, f"the sample has {len(rows)} rows")
        for unit, n, word in rows[::ROWS]:
            same(f"unit {unit}", (n > above, n, int(word)), (True, unit, right_words(n)[0]))

    return page


def units(state, is_last=False, count=ROWS):
    def page(browser, size):
        after = (size.results - ROWS) * is_last
        open_batch(browser, size)
        listed = browser.gather(f"/batches/{BATCH}/units", "units", state=state, after=after)
        same("units", [unit["unit"] - after for unit in listed], list(range(1, count + 1)))

    return page


def failed(browser, size):
    open_batch(browser, size)
    query = {"event": "failed", "current": "true", "limit": ROWS + 1}
    same("failures", browser.lines(f"/batches/{BATCH}/feed", **query), [])


def last_unit(browser, size):
    open_batch(browser, size)
    tasks = browser.get(f"/batches/{BATCH}/units/{size.results}")["tasks"]
    require(sum(task["state"] == "agreed" for task in tasks) >= 2, "the unit lacks its tasks")
    (row,) = browser.lines(f"/batches/{BATCH}/results", after=size.results - 1, limit=1)
    same("its result", list(map(int, row["result"]["words"])), right_words(size.results))


def leaderboard(is_last):
    def page(browser, size):
        after = size.hosts - LEADERS if is_last else None
        listed = browser.get("/leaderboard", after=after, limit=LEADERS)
        credits = [account["credit"] for account in listed["accounts"]]
        same("leaders", (len(credits), listed["total"]), (LEADERS, size.hosts))
        same("their order", credits, sorted(credits, reverse=True))

    return page


def account(browser, _):
    page = browser.get("/accounts/2")
    require(page["rank"] and page["devices"] and page["batches"], "the volunteer's page is bare")


def hosts(count, is_last=False, **query):
    def page(browser, size):
        same("registered hosts", browser.get("/stats")["hosts"]["registered"], size.hosts)
        browser.get("/stats")
        browser.get("/bars")
        listed = browser.gather("/hosts", "hosts", after=(size.hosts - ROWS) * is_last, **query)
        same(f"hosts with {query}", len(listed), count)

    return page


def last_host(browser, size):
    same("the host", browser.get(f"/hosts/{size.hosts}")["name"], f"host-{size.hosts}")


def invitations(browser, _):
    require(browser.get("/tokens", limit=100)["tokens"], "no token is listed")


def reference(browser, _):
    require(browser.get("/openapi.json")["paths"], "the reference has no routes")


FOR_ANYONE = {
    "front": front,
    "front_day": history("day"),
    "front_month": history("month"),
    "batches": batches(is_last=False),
    "batches_last": batches(is_last=True),
    "batch_waiting": waiting_batch,
    "results": results(lambda size: 1),
    "results_last": results(lambda size: size.results - ROWS + 1),
    "results_filtered": results(lambda size: 501, lambda size: "n>500"),
    "results_by_unit": results(
        lambda size: size.results, lambda size: f"unit={size.results}", count=1
    ),
    "results_no_match": results(lambda size: 1, lambda size: "words[3]=1", count=0),
    "plot": plot(is_filtered=False),
    "plot_filtered": plot(is_filtered=True),
    "plot_largest": plot(is_filtered=False, sample=10_000),
    "units": units(None),
    "units_last": units("valid", is_last=True),
    "units_open": units("open", count=0),
    "units_disputed": units("disputed", count=0),
    "units_failed": failed,
    "unit": last_unit,
    "leaderboard": leaderboard(is_last=False),
    "leaderboard_last": leaderboard(is_last=True),
    "account": account,
    "reference": reference,
}
FOR_ADMINS = {
    "hosts": hosts(ROWS),
    "hosts_last": hosts(ROWS, is_last=True),
    "hosts_online": hosts(ROWS, online="true"),
    "hosts_offline": hosts(ROWS, online="false"),
    "hosts_probation": hosts(0, probation="true"),
    "hosts_referees": hosts(0, referee="true"),
    "hosts_by_name": hosts(1, name="host-77"),
    "hosts_by_account": hosts(1, account="volunteer-77"),
    "host": last_host,
    "invitations": invitations,
}
