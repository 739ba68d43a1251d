"""Results and the feed through the API: pages, filters, samples, waiting, and streams that are cut.

A scripted host reports the results, so that they can be any bits.
"""

import csv
import http.client
import io
import json
import math
import random
import re
import socket
import sqlite3
import struct
from contextlib import ExitStack, closing
from urllib.parse import urlencode

import numpy
import pandas
import pytest

from harness.host import Host
from harness.programs import lull, wait_for
from harness.project import Project

UNITS = 2400
BIG = 2**63
APP = {
    "format": 1,
    "name": "any",
    "sources": ["any.cu"],
    "params": {"n": {"type": "u32"}, "heat": {"type": "f64", "default": 2}},
    "buffers": {
        "answer": {"role": "result", "fields": {"wide": "f64", "count": "u64", "slim": "f32"}},
        "grid": {"role": "output", "type": "f64", "shape": [2, 3]},
    },
    "plan": [{"kernel": "idle", "grid": 1, "block": 1, "args": ["grid"]}],
}
COLUMNS = ["unit", "n", "heat", "=note", "wide", "count", "slim"]
NOTES = ["=1+1", "-5", 'a,"b"\nc', "\tx", "é", "@x"]
NOTES_IN_CSV = ["'=1+1", "-5", 'a,"b"\nc', "'\tx", "é", "'@x"]
# Some 50 MB, which no socket's buffers hold.
ENDLESS = {"format": "csv", "columns": ",".join(["wide", "count"] * 512)}


def answer(n):
    dice = random.Random(n)
    wide = {1: math.nan, 2: math.inf, 3: -math.inf, 4: 5e-324}.get(n)
    wide = wide or dice.uniform(-1, 1) * 10.0 ** dice.randrange(-30, 30)
    return wide, BIG + n, numpy.float32(dice.random())


def outputs(n):
    return {"answer": struct.pack("<dQf4x", *answer(n)), "grid": (numpy.arange(6) / n).tobytes()}


class Lab(Project):
    def open(self, name, count, **order):
        bundle = self.call("GET", "/apps/any").json()["bundle"]
        order = dict(name=name, bundle=bundle, quorum=1, public=True, trial=False) | order
        path = "/submissions/%d" % self.call("POST", "/submissions", order).json()["submission"]
        rows = [[n, (n - 1) % 8 / 10, NOTES[n % len(NOTES)]] for n in range(1, count + 1)]
        piece = {"first": 1, "columns": ["n", "heat"], "label_columns": ["=note"], "rows": rows}
        assert self.call("POST", f"{path}/units", piece).status == 200
        assert self.call("POST", f"{path}/open", {"units": count}).status == 200

    def compute(self, count):
        while count:
            tasks = self.host.sync(want=min(count, 256))["tasks"]
            assert tasks
            self.host.sync(
                reports=[self.host.report(task, outputs(task["params"]["n"])) for task in tasks]
            )
            count -= len(tasks)

    def path(self, route, batch, query):
        return f"/batches/{batch}/{route}?{urlencode(query, doseq=True)}"

    def get(self, route="results", batch="done", **query):
        return self.call("GET", self.path(route, batch, query), token=None)

    def units(self, **query):
        page = self.get(format="json", **{"columns": "unit", **query}).json()
        return [row[0] for row in page["rows"]], page["next"]

    def begin(self, route, batch, token=None, source="127.0.0.1", **query):
        """Sends a request, and gives its connection."""
        connection = self.connect(source)
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        connection.request("GET", "/api/v1" + self.path(route, batch, query), headers=headers)
        return closing(connection)

    def await_parked(self, count):
        def parked():
            text = self.call("GET", "/metrics").body.decode()
            return int(re.search(r"^lull_requests_parked (\d+)", text, re.M)[1]) - 1

        wait_for(lambda: parked() == count, f"{count} requests to be parked")


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    home = tmp_path_factory.mktemp("rows")
    (home / "app.json").write_text(json.dumps(APP))
    (home / "any.cu").write_text("__global__ void idle(double *grid) {}\n")
    lull("build", home, "--out", home / "bundle", "--no-gpu")
    lab = Lab(home / "project", address_connections=0, host_requests_per_second=0)
    lab.server.start()
    lab.publish(home / "bundle")
    lab.host = Host(lab)
    lab.open("done", UNITS)
    lab.compute(UNITS)
    yield lab
    assert not lab.close()


@pytest.fixture
def live(lab):
    """A batch called live, with three units to do."""
    lab.open("live", 3)
    yield lab
    lab.call("POST", "/batches/live/cancel")
    lab.call("POST", "/batches/live/delete")


def test_pages_of_json_hold_every_result_once(lab):
    rows, after = [], 0
    while after is not None:
        page = lab.get(format="json", after=after, limit=UNITS // 2).json()
        assert len(page["rows"]) == UNITS // 2
        rows, after = rows + page["rows"], page["next"]
    kinds = ["unit", "param", "param", "label", "result", "result", "result"]
    types = ["u32", "u32", "f64", "text", "f64", "u64", "f32"]
    assert [tuple(column.values()) for column in page["columns"]] == [*zip(COLUMNS, kinds, types)]
    assert [row[4] for row in rows[:4]] == ["NaN", "Infinity", "-Infinity", 5e-324]
    assert len(rows) == UNITS
    for n, (*cells, slim) in enumerate(rows[4:], 5):
        assert cells == [n, n, (n - 1) % 8 / 10, NOTES[n % 6], answer(n)[0], str(BIG + n)]
        assert numpy.float32(slim) == answer(n)[2]


def test_pandas_and_numpy_read_the_very_bits(lab, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(lab.folder / "tls.crt"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    url = f"https://127.0.0.1:{lab.port}/api/v1/batches/done/results?format=csv"
    frame = pandas.read_csv(url, float_precision="round_trip")
    wide, count, slim = zip(*map(answer, range(1, UNITS + 1)))
    assert list(frame) == [name.replace("=", "'=") for name in COLUMNS]
    numpy.testing.assert_array_equal(frame["wide"], wide)
    numpy.testing.assert_array_equal(frame["slim"].astype("float32"), slim)
    assert frame["count"].tolist() == list(count)
    assert frame["'=note"][5:11].tolist() == NOTES_IN_CSV

    grid = numpy.load(io.BytesIO(lab.get("units/7/files/grid.npy").body))
    numpy.testing.assert_array_equal(grid, numpy.arange(6).reshape(2, 3) / 7)


def test_ndjson_is_whole_or_flat(lab):
    (row,) = lab.get(after=5, limit=1).rows()
    assert (row["unit"], row["labels"]) == (6, {"=note": "=1+1"})
    assert (row["params"], row["result"]["wide"]) == ({"n": 6, "heat": 0.5}, answer(6)[0])
    flat = lab.get(columns=["Heat", "=note,count"], where="unit=6").rows()
    assert flat == [{"heat": 0.5, "=note": "=1+1", "count": str(BIG + 6)}]


@pytest.mark.parametrize(
    "where, units",
    [
        (f"count={BIG + 1}", [1]),
        (f"count>{BIG + UNITS - 2}", [UNITS - 1, UNITS]),
        (["heat>=0.7", "n<20"], [8, 16]),
        (["=note==1+1", "unit<=12"], []),
        (["=note===1+1", "unit<=12"], [6, 12]),
        (["unit>2.5", "unit<5"], [3, 4]),
        ("wide=nan", [1]),
        ("wide>1e300", [2]),
        (f"slim={answer(9)[2]!s}", [9]),
        ("unit>1e12", []),
    ],
)
def test_a_filter_gives_the_rows_that_meet_it(lab, where, units):
    assert lab.units(where=where) == (units, None)
    lines = lab.get(format="csv", columns="unit", where=where).body.split()
    assert lines == [b"unit", *(b"%d" % unit for unit in units)]


def test_a_filtered_page_looks_at_a_bounded_number_of_units(live):
    live.compute(1)
    [(first,)] = live.sql("SELECT id << 32 | 1 FROM batch WHERE name = 'live'")
    live.sql(
        "WITH RECURSIVE n (i) AS (SELECT 3 UNION ALL SELECT i + 1 FROM n WHERE i < 25000) "
        "INSERT INTO unit (id, lane_id, state, wanted, seq, spec) SELECT id + i, lane_id, state, "
        "0, seq, iif(i = 25000, json_set(spec, '$.params.n', 9), spec) FROM unit, n WHERE id = ?",
        first,
    )
    query = {"batch": "live", "columns": "n", "where": "n=9"}
    found, after = live.units(**query)
    assert (found, after) == ([], 20002)
    assert live.units(limit=25, **query) == ([], 5002)
    assert live.units(after=after, **query) == ([9], None)
    assert live.get(format="csv", **query).body == b"n\n9\n"
    live.sql("DELETE FROM unit WHERE id BETWEEN ?1 + 3 AND ?1 + 25000", first)


def test_a_sample_is_spread_over_units_and_over_a_sweeps_values(lab):
    units, after = lab.units(sample=100)
    assert ([(unit - 1) // 24 for unit in units], after) == (list(range(100)), None)
    assert len({unit % 8 for unit in units}) == 8
    some, after = lab.units(sample=100, limit=30)
    assert some + lab.units(sample=100, after=after)[0] == units
    assert lab.units(sample=10000)[0] == list(range(1, UNITS + 1))
    warm, _ = lab.units(sample=100, where="heat=0.7")
    assert len(warm) == 100 and {unit % 8 for unit in warm} == {0}


@pytest.mark.parametrize("trial", [False, True])
def test_a_sample_of_a_batch_that_has_just_begun_is_full(lab, trial):
    query = {"batch": f"begun-{trial:d}", "sample": 20}
    lab.open(query["batch"], 1000, trial=trial)
    assert lab.units(**query) == ([], None)
    lab.compute(60)
    units, after = lab.units(**query)
    assert (len(units), after, units) == (20, None, sorted(set(units)))
    assert 15 <= sum(unit <= 60 for unit in units) and (units[-1] > 60) == trial
    some, after = lab.units(limit=7, **query)
    assert some + lab.units(after=after, **query)[0] == units
    assert all(10 < unit <= 900 for unit in lab.units(where=["unit>10", "unit<=900"], **query)[0])
    lab.call("POST", f"/batches/{query['batch']}/cancel")


@pytest.mark.parametrize(
    "route, query, cause",
    [
        ("results", {"columns": "n,haet"}, 'no column "haet" (did you mean "heat"?)'),
        ("results", {"columns": ""}, 'no column ""'),
        ("results", {"columns": ",".join("n" * 1025)}, "limit of 1024"),
        ("results", {"where": "n>x"}, 'where=n>x: n holds numbers, and "x" is not one'),
        ("results", {"where": "n=1\0"}, "NUL"),
        ("results", {"format": "json", "wher": "n>1"}, 'did you mean "where"'),
        ("results", {"format": "jsno"}, 'did you mean "json"'),
        ("results", {"format": "json", "limit": 10001}, "1 to 10000"),
        ("results", {"sample": 10001}, "1 to 10000"),
        ("results", {"after": -1}, 'after is "-1"'),
        ("feed", {"format": "json"}, "ndjson, csv"),
        ("feed", {"wait": 241}, "0 to 240"),
        ("feed", {"wait": 1, "cusror": "1-1"}, 'did you mean "cursor"'),
    ],
)
def test_a_bad_query_is_refused_with_its_cause(lab, route, query, cause):
    reply = lab.get(route, **query)
    assert reply.status == 400 and cause in reply.json()["detail"]


def test_a_key_that_the_first_release_passed_over_gets_only_a_warning(lab):
    reply = lab.get(limit=1, **{"format\r\nX-Mine: é": "csv"})
    assert len(reply.rows()) == 1 and "X-Mine" not in reply.headers
    assert '"format??X-Mine: ??" is unknown (did you mean "format"?)' in str(reply.headers)
    assert "Lull-Warning" not in lab.get(format="json", limit=1, _=123).headers


def test_a_browser_elsewhere_may_read_a_public_batch(lab):
    part = lab.call(
        "GET", "/batches/done/units/1/files/grid", token=None, headers={"Range": "bytes=8-15"}
    )
    assert (part.status, part.body) == (206, struct.pack("<d", 1))
    head = lab.call("HEAD", lab.path("results", "done", ENDLESS), token=None)
    assert (head.status, head.body) == (200, b"")
    assert head.headers["Content-Disposition"] == 'attachment; filename="done.csv"'
    for headers in (part.headers, head.headers):
        assert headers["Access-Control-Allow-Origin"] == "*"
        assert headers["Access-Control-Expose-Headers"] == "*"
        assert headers["X-Content-Type-Options"] == "nosniff"


def test_the_feed_as_csv_goes_on_from_its_own_cursor(lab):
    def read(**query):
        return list(csv.reader(io.StringIO(lab.get("feed", format="csv", **query).body.decode())))

    header, *rows = read()
    assert header == ["event", "cursor", "unit", "n", "heat", "'=note", *COLUMNS[4:], "reason"]
    assert [row[1] for row in rows] == [event["cursor"] for event in lab.feed("done")]
    assert {(row[0], row[-1]) for row in rows} == {("valid", "")} and len(rows) == UNITS
    assert read(cursor=rows[-3][1], limit=1) == [header, rows[-2]]
    assert read(cursor=rows[-1][1]) == [header]
    assert [row[2] for row in read(columns="n", where=f"n={UNITS}", wait=240)] == ["n", str(UNITS)]


def test_a_wait_ends_at_the_first_event_that_it_wants(live):
    with ExitStack() as stack:
        first, third = [
            stack.enter_context(live.begin("feed", "live", wait=240, **query))
            for query in ({}, {"where": "n=3"})
        ]
        live.await_parked(2)
        live.compute(1)
        reply = first.getresponse()
        assert json.load(reply)["unit"] == 1 and reply.headers["Lull-Batch-State"] == "running"
        live.compute(2)
        reply = third.getresponse()
        assert json.load(reply)["unit"] == 3 and reply.headers["Lull-Batch-State"] == "done"
    assert live.get("feed", "live", wait=240, cursor=live.feed("live")[-1]["cursor"]).rows() == []


def test_no_wake_up_is_lost_however_the_two_meet(lab):
    lab.open("race", 20)
    cursor = ""
    for unit in range(1, 21):
        task = lab.host.lease()
        with lab.begin("feed", "race", wait=240, cursor=cursor) as waiting:
            lab.host.finish(task, outputs(unit))
            event = json.load(waiting.getresponse())
        assert event["unit"] == unit
        cursor = event["cursor"]


def test_a_wait_ends_empty_at_its_time(live):
    reply = live.get("feed", "live", wait=1)
    assert (reply.rows(), reply.headers["Lull-Batch-State"]) == ([], "running")


@pytest.mark.parametrize("change, status", [("cancel", 200), ("private", 404), ("revoke", 401)])
def test_a_wait_ends_when_nothing_more_can_come_to_it(live, change, status):
    reader = live.issue("reader") if change == "revoke" else {}
    with live.begin("feed", "live", reader.get("token"), wait=240) as waiting:
        live.await_parked(1)
        path = f"/tokens/{reader['id']}" if reader else "/batches/live"
        assert live.call("POST", f"{path}/{change}").status == 200
        assert waiting.getresponse().status == status


def test_waits_are_bounded_and_those_that_are_left_make_room(live):
    with ExitStack() as stack:
        for _ in range(128):
            stack.enter_context(live.begin("feed", "live", wait=240))
        live.await_parked(128)
        for refused in (live.get("feed", "live", wait=240), live.get(**ENDLESS)):
            assert refused.status == 429 and "limit of 128" in refused.json()["detail"]
        assert live.units(limit=1) == ([1], 1)
        assert live.call("GET", "/batches/done/results").status == 200
    live.await_parked(0)
    wait_for(lambda: live.get(format="csv").status == 200, "a seat")


def test_a_stalled_download_holds_back_neither_the_log_nor_a_page(live):
    with live.begin("results", "done", **ENDLESS) as stalled:
        assert stalled.getresponse().read(5) == b"wide,"
        live.compute(3)
        assert live.units(batch="live") == ([1, 2, 3], None)
        with closing(sqlite3.connect(live.folder / "lull.db", timeout=30)) as db:
            wait_for(lambda: not db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0], "it")


def test_a_download_that_is_cut_cannot_pass_for_a_whole_one(lab):
    lab.open("doomed", UNITS // 2)
    lab.compute(UNITS // 2)
    path = "/api/v1" + lab.path("results", "doomed", ENDLESS)
    with ExitStack() as stack:
        chunked = stack.enter_context(closing(lab.connect()))
        chunked.request("GET", path, headers={"Connection": "close"})
        reply = chunked.getresponse()
        plain = socket.create_connection(("127.0.0.1", lab.port), timeout=60)
        old = lab.tls.wrap_socket(plain, server_hostname="127.0.0.1", suppress_ragged_eofs=False)
        stack.enter_context(old).sendall(f"GET {path} HTTP/1.0\r\n\r\n".encode())
        assert old.recv(12).endswith(b" 200")
        assert lab.call("POST", "/batches/doomed/delete").status == 200
        with pytest.raises(http.client.IncompleteRead):
            reply.read()
        with pytest.raises(OSError):
            old.makefile("rb").read()


def test_http_1_0_gets_a_whole_download_with_a_clean_end(lab):
    with closing(lab.connect()) as connection:
        connection.connect()
        connection.sock.sendall(b"GET /api/v1/batches/done/results HTTP/1.0\r\n\r\n")
        assert connection.sock.makefile("rb").read().count(b'{"seq":') == UNITS


def test_a_server_that_stops_answers_waits_and_cuts_downloads(live):
    with live.begin("feed", "live", wait=240) as waiting:
        live.await_parked(1)
        with live.begin("results", "done", **ENDLESS) as download:
            reply = download.getresponse()
            assert not live.server.stop()
            live.server.start()
            assert waiting.getresponse().read() == b""
            with pytest.raises((http.client.IncompleteRead, OSError)):
                reply.read()
