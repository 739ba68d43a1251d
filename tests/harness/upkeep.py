"""A small project with a history, and the commands that back it up, restore it and check it."""

import json
import shutil
import sqlite3
from contextlib import closing

from harness import reference
from harness.host import Host, sha256
from harness.programs import ROOT, run

PLATE_SIZE = 48  # its file is too large to travel inside a report


def server(*args, **options):
    return run("lull-server", *args, **options)


def faults(folder):
    """What `check` finds, as (kind, detail)."""
    done = server("check", folder, "--json", status=None)
    found = json.loads(done.stdout)
    assert done.returncode == (not found["ok"]) == bool(found["faults"]), done.stderr
    return [(fault["kind"], fault["detail"]) for fault in found["faults"]]


def sql(database, script):
    with closing(sqlite3.connect(database)) as db:
        db.executescript(script)


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


def stored_path(folder, content):
    return folder / "files" / sha256(content)[:2] / sha256(content)


def flip_byte(path, offset):
    content = bytearray(path.read_bytes())
    content[offset] ^= 1
    path.write_bytes(content)


def submit_plate(project, name, seed):
    """Gives the unit's input."""
    path = project.home / f"plate{seed}"
    path.write_bytes(reference.plate(PLATE_SIZE, seed))
    project.submit(
        "heat", f"--set=start={path}", f"--set=size={PLATE_SIZE}", "--quorum=1", name=name
    )
    return path.read_bytes()


def finish_plate(host, seed):
    """Gives the unit's output."""
    output = reference.plate(PLATE_SIZE, -seed - 1000)
    assert host.finish(host.lease(), {"now": output, "summary": bytes(16)}) == "accepted"
    return output


def give_history(project, bundles):
    """One valid unit, in the batch "first". Gives its input and its output."""
    project.publish(bundles("heat"))
    return submit_plate(project, "first", 1), finish_plate(Host(project), 1)


def put_in_first_format(database):
    """Rewrites a database as the first release would have written it."""
    newer = database.with_name("newer.db")
    sql(database, "PRAGMA journal_mode = DELETE")
    shutil.move(database, newer)
    with closing(sqlite3.connect(database)) as db:
        db.executescript((ROOT / "db/migrations/001_start.sql").read_text())
        db.execute("ATTACH ? AS newer", [str(newer)])
        tables = "SELECT name FROM sqlite_schema WHERE type = 'table' AND name NOT LIKE 'sqlite%'"
        for (table,) in db.execute(tables).fetchall():
            names = db.execute("SELECT name FROM pragma_table_info(?, 'main')", [table])
            columns = ", ".join(name for (name,) in names)
            db.execute(f"INSERT INTO main.{table} SELECT {columns} FROM newer.{table}")
        db.executescript(
            "PRAGMA user_version = 1; PRAGMA application_id = 0x6c756c6c;"
            "PRAGMA main.journal_mode = WAL"
        )
    newer.unlink()
