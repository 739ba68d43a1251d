"""lull submit with a table. The many forms of one are in tests/unit/test_tables.c."""

import csv
import json
import os
import struct
import subprocess

import pandas
import pytest

from harness.host import sha256
from harness.programs import BIN
from harness.project import Project

RUNS = {
    "start": [1, 2**53 + 1, 2**63 + 5],
    "count": [10, 20, 30],
    "Sample": ["=1+1", 'Zoë, "b"\n-c;\'d', "007"],
}


@pytest.fixture(scope="module")
def project(tmp_path_factory, bundles):
    project = Project(tmp_path_factory.mktemp("tables") / "project")
    project.server.start()
    project.publish(bundles("collatz"))
    project.publish(bundles("census"))
    yield project
    assert not project.close()


def dry_run(project, app, *args, **options):
    return json.loads(project.lull("submit", app, *args, "--dry-run", "--json", **options).stdout)


def as_columns(units):
    return {
        "start": [int(unit["params"]["start"]) for unit in units],
        "count": [unit["params"]["count"] for unit in units],
        "Sample": [unit["labels"]["Sample"] for unit in units],
    }


@pytest.mark.parametrize(
    "method, options",
    [
        ("to_csv", {}),
        ("to_csv", {"sep": "\t", "encoding": "utf-16", "index": False}),
        ("to_csv", {"sep": ";", "encoding": "cp1252", "quoting": csv.QUOTE_ALL}),
        ("to_json", {}),
        ("to_json", {"orient": "records", "indent": 2}),
        ("to_json", {"orient": "records", "lines": True}),
    ],
)
def test_what_pandas_writes_is_read(project, tmp_path, method, options):
    getattr(pandas.DataFrame(RUNS), method)(tmp_path / "runs", **options)
    report = dry_run(project, "collatz", tmp_path / "runs", "--label", "Sample")
    assert as_columns(report["sample"]) == RUNS


def test_labels_come_back_and_results_can_be_fed_in_again(project):
    table = pandas.DataFrame(RUNS).to_csv()
    said = project.submit("collatz", "-", "--label=Sample", "--quorum=1", stdin=table).stderr
    assert "stdin: passed over these columns: the unnamed first one." in said
    agent = project.add_agent()
    assert as_columns(project.results()) == RUNS
    assert not agent.stop()
    for form in "csv", "ndjson":
        results = project.lull("results", "batch", "--format", form).stdout
        again = project.submit("collatz", "-", "--if-new", "--quorum=1", stdin=results)
        assert "already has the same 3 units" in again.stderr


def test_a_bad_last_row_leaves_nothing_and_a_long_table_goes_whole(project):
    table = "start,note\n" + "".join(f'{i},"{chr(34) * 2000}"\n' for i in range(1, 2501))
    submissions = project.sql("SELECT count(*) FROM batch")
    refused = project.submit(
        "collatz", "-", "--label=note", name="long", stdin=table + "0,\n", status=1
    )
    assert 'stdin: line 2502, column 1: start is "0"' in refused.stderr
    assert refused.stderr.endswith("Nothing was submitted.\n")
    assert project.sql("SELECT count(*) FROM batch") == submissions

    project.submit("collatz", "-", "--label=note", name="long", stdin=table)
    assert project.batch("long")["units"]["total"] == 2500
    [(last,)] = project.sql("SELECT spec FROM unit ORDER BY id DESC LIMIT 1")
    assert json.loads(last) == {
        "params": {"start": 2500, "count": 999999},
        "labels": {"note": '"' * 1000},
    }


def test_a_dry_run_shows_both_ends_and_sends_nothing(project):
    table = "Searches\nstart,note,junk\n1,\x1b[2Ja,x\n5,b,y\n"
    flags = ["--label=note", "--ignore=junk", "--dry-run"]
    submissions = project.sql("SELECT count(*) FROM batch")
    done = project.submit("collatz", "-", *flags, "--sweep=count=1..6", name="dry", stdin=table)
    lines = [line.split() for line in done.stdout.splitlines()]
    assert lines[:2] == [["unit", "start", "count", "note"], ["1", "1", "1", "[2Ja"]]
    assert lines[6:8] == [["..."], ["8", "5", "2", "b"]] and lines[-1] == ["12", "5", "6", "b"]
    assert "passed over 1 line above the header" in done.stderr
    assert "That makes 12 units of collatz. Nothing was submitted." in done.stderr
    assert project.sql("SELECT count(*) FROM batch") == submissions

    report = dry_run(project, "collatz", "--sweep=start=1..1e8")
    assert (report["units"], report["defaults"]) == (10**8, ["count"])
    assert report["sample"][-1] == {"unit": 10**8, "params": {"start": 10**8, "count": 999999}}


@pytest.mark.parametrize(
    "table",
    [
        "start,note\n1,a\n\n,\n,b\n",
        '{"start": 1, "note": "a"}\n\n\n{"start": null}\n{"note": "b"}\n',
    ],
)
def test_rows_that_give_no_value_are_pointed_out(project, table):
    report = dry_run(project, "collatz", "-", "--label=note", stdin=table)
    assert report["units"] == 2
    assert report["notes"] == [
        "stdin: passed over 1 row whose cells are all empty.",
        "stdin: 1 row with no value will run the defaults, first at line 5.",
    ]


@pytest.mark.parametrize("flags", [[], ["--json", "--columns=unit,cursor"]])
def test_a_label_may_have_the_name_of_the_feeds_cursor(project, flags):
    name = f"cursor{len(flags)}"
    table = "start,count,cursor\n1,5,left\n"
    project.submit("collatz", "-", "--label=cursor", "--quorum=1", name=name, stdin=table)
    agent = project.add_agent()
    assert project.lull("results", name, "--follow", *flags).stdout.count("left") == 1
    assert not agent.stop()


def test_a_dry_run_to_a_full_disk_says_so(project):
    command = [BIN / "lull", "submit", "collatz", "--dry-run"]
    env = {**os.environ, "LULL_LINK": project.admin_link}
    with open("/dev/full", "w") as full:
        done = subprocess.run(command, env=env, stdout=full, stderr=subprocess.PIPE, text=True)
    assert done.returncode == 1 and "cannot write the output: is its disk full?" in done.stderr


def test_an_inputs_cell_is_a_path_from_the_table(project, tmp_path):
    (tmp_path / "work/sky").mkdir(parents=True)
    (tmp_path / "work/sky/a.txt").write_text("1 2 0 0\n")
    (tmp_path / "work/runs.csv").write_text("stars,rows\nsky/a.txt,0\nsky\\a.txt,0\nsky/a.txt,0\n")
    (tmp_path / "field").write_bytes(b"")
    flags = ["work/runs.csv", "--set=field=field"]
    stars = sha256(struct.pack("<i4xd2f", 1, 2, 0, 0))

    report = dry_run(project, "census", *flags, cwd=tmp_path)
    assert [unit["inputs"]["stars"]["sha256"] for unit in report["sample"]] == [stars] * 3
    assert report["files"] == 3
    assert not project.sql("SELECT 1 FROM unit WHERE spec LIKE '%sky%'")
    project.submit("census", *flags, name="files", cwd=tmp_path)
    assert project.sql("SELECT count(*) FROM unit WHERE spec LIKE '%sky/a.txt%'") == [(2,)]

    (tmp_path / "work/sky/a.txt").unlink()
    refused = project.submit("census", *flags, name="lost", cwd=tmp_path, status=1).stderr
    assert "work/runs.csv: line 2, column 1: " in refused and "work/sky/a.txt" in refused


@pytest.mark.parametrize(
    "args, cause",
    [
        (["--label=note"], "--label goes with a table"),
        (["a.csv", "b.csv"], "there is one table"),
        (["a.csv", "--decimal=dot"], "takes point or comma"),
    ],
)
def test_flags_that_do_not_fit_are_wrong_usage(project, args, cause):
    assert cause in project.submit("collatz", *args, status=2).stderr


def test_all_but_one_of_the_most_columns_can_be_ignored(project):
    names = [f"c{i}" for i in range(1023)]
    table = ",".join(["start", *names]) + "\n" + ",".join(["7"] * 1024) + "\n"
    project.submit(
        "collatz", "-", *(f"--ignore={name}" for name in names), name="wide", stdin=table
    )
    assert project.batch("wide")["units"]["total"] == 1


def test_a_table_that_is_too_large_is_refused_unread(project, tmp_path):
    """It is all zeros, which a reader would refuse as not being text."""
    (path := tmp_path / "large.csv").touch()
    os.truncate(path, (4 << 30) + 1)
    assert "larger than the limit of 4 GiB" in project.submit("collatz", path, status=1).stderr
