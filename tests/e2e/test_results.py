"""`lull results`: at a terminal and in a pipe, following, and downloading."""

import csv
import json
import os
import signal
import subprocess
from contextlib import closing, contextmanager

import pytest

from harness import npy
from harness.host import Host
from harness.plates import Plates, plate
from harness.programs import BIN, wait_for
from harness.relay import Relay
from harness.terminal import AtTerminal


@pytest.fixture(scope="module")
def lab(tmp_path_factory, bundles):
    project = Plates(tmp_path_factory.mktemp("results"))
    try:
        project.start(bundles("heat"))
        project.begin("three", 3)
        project.compute(3)
        yield project
    finally:
        assert project.close() == []


@contextmanager
def started(link, *args, **streams):
    command = [BIN / "lull", "results", *map(str, args)]
    env = {**os.environ, "LULL_LINK": link}
    with subprocess.Popen(command, env=env, stderr=subprocess.PIPE, text=True, **streams) as lull:
        try:
            yield lull
        finally:
            lull.kill()


def saved(folder):
    files = [path for path in folder.rglob("*") if path.is_file()]
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


def test_a_terminal_gets_a_table_that_fits_and_a_pipe_gets_the_servers_csv(lab):
    with AtTerminal(lab.admin_link, "results", "three") as wide:
        assert wide.finish()[:2] == [
            "unit  size  steps  hottest                 mean",
            "   1    48      1        1  0.14285714285714285",
        ]
    with AtTerminal(lab.admin_link, "results", "three", width=30) as narrow:
        lines = narrow.finish()
    assert lines[0] == "unit  size  steps  hottest" and "no room for 1 more column" in lines[4]
    served = lab.call("GET", "/batches/three/results?format=csv").body.decode()
    assert lab.lull("results", "three").stdout == served
    with AtTerminal(lab.admin_link, "results", "three", "--format=csv") as asked:
        assert asked.finish() == served.splitlines()


def test_labels_are_shown_and_stay_text(lab):
    labels = ["=1+1", 'two\nlines, "quoted"\tand a tab', "日本"]
    lab.submit_labelled("labelled", labels)
    lab.compute(3)
    with AtTerminal(lab.admin_link, "results", "labelled", "--columns=site,unit") as terminal:
        assert terminal.finish() == [
            "site                           unit",
            "=1+1                              1",
            'two lines, "quoted" and a tab     2',
            "日本                              3",
        ]
    rows = csv.DictReader(lab.lull("results", "labelled").stdout.splitlines(keepends=True))
    assert [row["site"] for row in rows] == ["'=1+1", *labels[1:]]
    chosen = lab.lull("results", "labelled", "--where", "site = =1+1", "--columns", "unit")
    assert chosen.stdout == "unit\n1\n"


def test_filters_reach_the_server_and_choose_the_files(lab, tmp_path):
    flags = ["--where=steps>=2", "--where", "hottest != 3", "--columns=mean", "--out", tmp_path]
    assert lab.lull("results", "three", "--wait", *flags).stdout == f"mean\n{2 / 7}\n"
    assert saved(tmp_path) == {"2/now": plate(2)}
    followed = lab.lull("results", "three", "--follow", "--json", *flags).stdout
    assert [json.loads(line)["mean"] for line in followed.splitlines()] == [2 / 7]
    other = lab.lull("results", "three", "--where=steps=1", "--out", tmp_path)
    assert "or one that --where leaves out" in other.stderr


def test_a_mistyped_column_is_refused_before_any_waiting(lab):
    lab.begin("never", 1)
    lab.lull("batch", "pause", "never")
    for flag in ("--where=stpes>1", "--columns=unit,stpes"):
        assert "steps" in lab.lull("results", "never", "--wait", flag, status=1).stderr
    lab.lull("batch", "cancel", "never")


@pytest.mark.parametrize(
    "flags, message",
    [
        ("--follow --wait", "--follow does not go with --wait"),
        ("--failed --out x", "--failed does not go with --out"),
        ("--npy", "--npy goes with --out"),
        ("--format tsv", "--format takes table, csv or ndjson"),
        ("--where " + "x" * 4000, "more than 3500 bytes"),
    ],
    ids=lambda value: value[:16],
)
def test_flags_that_make_no_sense_are_refused(lab, flags, message):
    assert message in lab.lull("results", "three", *flags.split(), status=2).stderr


def test_failures_come_with_their_reasons(lab):
    lab.begin("troubled", 12)
    lab.compute()
    lab.fail("out of \033[2Jrange", 11)
    done = lab.lull("results", "troubled", status=1)
    assert len(done.stdout.splitlines()) == 2 and "\033" not in done.stderr
    assert done.stderr.count(" failed: out of  [2Jrange") == 10
    assert '"lull results troubled --failed" lists all 11' in done.stderr
    assert "1 of 12 units valid, 11 failed" in done.stderr
    told = lab.lull("results", "troubled", "--failed", "--format=table", status=1).stdout
    assert told.splitlines() == [f"Unit {unit} failed: out of  [2Jrange" for unit in range(2, 13)]
    listed = lab.lull("results", "troubled", "--failed", status=1).stdout.splitlines()
    assert [(row["steps"], row["reason"]) for row in csv.DictReader(listed)] == [
        (str(steps), "out of  [2Jrange") for steps in range(2, 13)
    ]


@pytest.mark.parametrize("form", ["csv", "ndjson"])
def test_rows_go_on_where_a_cut_connection_left_them(lab, form):
    if lab.call("GET", "/batches/long").status == 404:
        lab.submit_labelled("long", [f"{unit},\n" + "x" * 1000 for unit in range(60)], size=16)
        lab.compute(60)
    with closing(Relay(lab, 40_000)) as relay:
        env = {"LULL_LINK": lab.link_through(relay)}
        done = lab.lull("results", "long", "--format", form, env=env)
    assert relay.cuts > 0
    assert done.stdout == lab.call("GET", f"/batches/long/results?format={form}").body.decode()


def test_a_reader_that_leaves_ends_it_quietly_but_stops_no_download(lab, tmp_path):
    def without_reader(*flags):
        reader, writer = os.pipe()
        os.close(reader)
        with started(lab.admin_link, "three", *flags, stdout=writer) as lull:
            os.close(writer)
            return lull.wait(60), lull.stderr.read()

    assert without_reader() == (-signal.SIGPIPE, "")
    assert without_reader("--format=table") == (-signal.SIGPIPE, "")
    assert without_reader("--out", tmp_path)[0] == 0 and len(saved(tmp_path)) == 3

    lab.begin("idle", 1)
    with started(lab.admin_link, "idle", "--follow", stdout=subprocess.PIPE) as lull:
        lab.lull("batch", "pause", "idle")
        assert lull.stdout.readline().startswith("event,cursor,unit,")
        lull.stdout.close()
        assert lull.wait(60) == -signal.SIGPIPE and "lull:" not in lull.stderr.read()
    lab.lull("batch", "cancel", "idle")


def test_following_shows_each_event_once_through_a_restart(lab, tmp_path):
    lab.begin("live", 3)
    doubtful = Host(lab, model="doubtful")
    flags = ["--follow", "--json", "--out", tmp_path]
    with (
        started(lab.admin_link, "live", *flags, stdout=subprocess.PIPE) as lull,
        AtTerminal(lab.admin_link, "results", "live", "--follow") as terminal,
    ):

        def next_event():
            row = json.loads(lull.stdout.readline())
            return row["event"], row["unit"], saved(tmp_path).get(f"{row['unit']}/now")

        lab.compute(host=doubtful, salt="wrong")
        assert next_event() == ("valid", 1, plate(1, salt="wrong"))
        wait_for(lambda: "]  33%  1 of 3 units" in terminal.text(), "the bar")
        lab.server.kill()
        wait_for(lambda: "Trying again" in terminal.text(), "the outage to be noticed")
        lab.server.start()
        lab.lull("hosts", "bar", "--model", "doubtful")
        assert next_event() == ("withdrawn", 1, None)
        lab.compute(2)
        lab.fail("too hot")
        rest = [next_event() for _ in range(3)]
        assert lull.wait(60) == 1 and lull.stdout.read() == ""
        shown = terminal.finish(status=1)

    feed = [(row["event"], row["unit"]) for row in lab.feed("live")]
    assert [event[:2] for event in rest] == feed[2:]
    assert saved(tmp_path) == {f"{unit}/now": plate(unit) for _, unit in feed[2:4]}
    assert sum(line.startswith("Unit 1 was withdrawn: ") for line in shown) == 1
    assert f"Unit {feed[4][1]} failed: too hot" in shown
    assert sum(line.split()[1:2] == ["48"] for line in shown) == 3


@pytest.mark.parametrize("name", ["now", "now.npy"])
def test_a_killed_download_leaves_no_final_name_and_is_continued(lab, tmp_path, name):
    if lab.call("GET", "/batches/large").status == 404:
        lab.begin("large", 1, size=512)
        lab.compute()
    flags = ["--out", tmp_path] + ["--npy"] * name.endswith(".npy")
    partial = tmp_path / "1" / f"{name}.part"
    with closing(Relay(lab, 700_000, stalls=True)) as relay:
        with AtTerminal(lab.link_through(relay), "results", "large", *flags) as terminal:
            wait_for(lambda: partial.exists() and partial.stat().st_size > 600_000, "most of it")
            wait_for(lambda: " of 1 MiB, " in terminal.text(), "a bar with a rate")
            assert " left" in terminal.text()
    assert list(saved(tmp_path)) == [f"1/{name}.part"]
    with closing(Relay(lab, 1 << 30)) as relay:
        lab.lull("results", "large", *flags, env={"LULL_LINK": lab.link_through(relay)})
    assert relay.carried_bytes < 600_000
    whole = lab.call("GET", f"/batches/large/units/1/files/{name}").body
    assert saved(tmp_path) == {f"1/{name}": whole} and whole.endswith(plate(1, 512))


def test_wrong_files_are_mended_and_right_ones_are_kept(lab, tmp_path):
    lab.lull("results", "three", "--out", tmp_path, "--npy")
    right, kept = saved(tmp_path), (tmp_path / "3/now.npy").stat().st_ino
    assert npy.unpack(right["1/now.npy"]) == ("<f4", (48, 48), plate(1))
    (tmp_path / "1/now.npy").write_bytes(right["1/now.npy"].replace(b"<f4", b"<i4"))
    (tmp_path / "2/now.npy").rename(tmp_path / "2/now.npy.part")
    (tmp_path / "2/now.npy.part").write_bytes(right["1/now.npy"][:5000])
    said = lab.lull("results", "three", "--out", tmp_path, "--npy").stderr
    assert saved(tmp_path) == right and (tmp_path / "3/now.npy").stat().st_ino == kept
    assert "Replaced 1 file" in said and "Warning" not in said


def test_a_damaged_file_on_the_server_gets_no_name_here(lab, tmp_path):
    lab.begin("damaged", 1)
    lab.compute(salt="damaged")
    sha256 = lab.feed("damaged")[0]["files"]["now"]["sha256"]
    [stored] = (lab.folder / "files").rglob(f"*{sha256[4:]}")
    stored.chmod(0o600)
    stored.write_bytes(plate(2))
    for flags in ([], ["--npy"]):
        said = lab.lull("results", "damaged", "--out", tmp_path, *flags, status=1).stderr
        assert "has been changed" in said and saved(tmp_path) == {}


def test_another_batchs_files_in_the_folder_are_pointed_out_and_left(lab, tmp_path):
    lab.lull("results", "three", "--out", tmp_path)
    lab.begin("one", 1)
    lab.compute(salt="one")
    said = lab.lull("results", "one", "--out", tmp_path).stderr
    assert "Replaced 1 file" in said and "also has 2 files" in said and f"{tmp_path}/2/now" in said
    assert saved(tmp_path) == {"1/now": plate(1, salt="one"), "2/now": plate(2), "3/now": plate(3)}


def test_status_gives_the_rate_and_the_time_left(lab):
    lab.begin("paced", 500, size=16)

    def status():
        lab.compute()
        return lab.lull("status", "paced").stdout

    wait_for(lambda: " left." in status(), "a rate")
    assert "Units finish at " in status()
    lab.lull("batch", "cancel", "paced")
    assert "finish at" not in lab.lull("status", "paced").stdout


def test_apps_are_listed(lab):
    [app] = json.loads(lab.lull("apps", "--json").stdout)["apps"]
    assert (app["app"], app["bundle"]) == ("heat", lab.batch("three")["bundle"])
    assert [line.split() for line in lab.lull("apps").stdout.splitlines()] == [
        ["app", "version", "published", "bundle"],
        ["heat", "1", app["published"], app["bundle"][:12]],
    ]
