"""Probes of the ceilings on reading a long history, which is written straight into the database."""

from harness.host import Host
from limits_rig import ANSWER, ceiling, check

NUMBERS = "WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT ?)"


def finish_batch(project, *flags):
    """Of one unit. Gives the host that did it."""
    project.submit("a", "--quorum=1", *flags)
    host = Host(project)
    host.finish(host.lease(), ANSWER)
    return host


def copy_row(project, table, count, **changes):
    """Adds copies of a table's first row. Each change is SQL, in which i counts from 1."""
    names = [name for (name,) in project.sql("SELECT name FROM pragma_table_info(?)", table)]
    values = ", ".join(changes.get(name, name) for name in names)
    first = f"(SELECT * FROM {table} LIMIT 1)"
    project.sql(f"{NUMBERS} INSERT INTO {table} SELECT {values} FROM {first}, n", count)


def grow_batch(project, count, spec="spec"):
    """A batch of one valid unit comes to have `count`."""
    copy_row(project, "unit", count - 1, id="id + i", spec=spec)
    project.sql("UPDATE batch SET unit_count = ?1, valid_count = ?1", count)


@ceiling("an audit entry's detail")
def audit_detail(rig, n):
    # The detail is the bar as JSON, in which a quotation mark takes two bytes.
    rig.post("/bars", {"model": rig.name(), "reason": '"' * (n // 2 - 1)})
    return len(rig.call("GET", "/audit?limit=1").json()["entries"][0]["detail"].encode())


@check("public batches on a volunteer's page")
def volunteers_batches(rig, shown, latest):
    account = finish_batch(project := rig.own_project(), "--public").welcome["account_id"]
    copy_row(project, "batch", latest, id="id + i", name="'b' || i")
    copy_row(project, "contribution", latest, batch_id="batch_id + i")

    def count():
        return len(project.call("GET", f"/accounts/{account}").json()["batches"])

    assert count() == shown, count()
    project.sql("UPDATE batch SET is_public = name IN ('batch', 'b1')")
    assert count() == 1, "of the two oldest, only one is among the latest"
    return f"{shown} shown; batch {latest} from the end is found, and the next is not"


@check("tasks on a unit's page", "its reports, then the latest")
def units_tasks(rig, most):
    finish_batch(project := rig.own_project())
    copy_row(project, "task", most, id="id + i", state="'returned'")
    tasks = project.call("GET", "/batches/batch/units/1").json()["tasks"]
    report, _, *latest = [task for (task,) in project.sql("SELECT id FROM task ORDER BY id")]
    assert [task["task"] for task in tasks] == [report, *latest], tasks[:2]
    return f"of {most + 1}, the oldest that is no report is left out"


@check("units that a page of JSON results looks at", "twice its `limit`")
def results_looks(rig, least, sampled):
    finish_batch(project := rig.own_project())
    grow_batch(project, sampled + 1, "json_set(spec, '$.params.x', i + 1)")

    def finds(query, unit):
        path = f"/batches/batch/results?format=json&where=x%3D{unit}&{query}"
        return len(project.call("GET", path).json()["rows"]) == 1

    for query, last in ("limit=1", least), (f"limit={least}", 2 * least), ("sample=1", sampled):
        assert finds(query, last) and not finds(query, last + 1), query
    return "each finds a match in the last unit, and none in the next"


@check("units that a page of `state=open` or `cancelled` looks at", "`next`")
def units_looks(rig, most):
    project = rig.own_project()
    for state in (states := ["open", "cancelled"]):
        project.submit("a", f"--sweep=x=1..{2 * most + 1}", name=state)
    project.lull("batch", "cancel", "cancelled")
    project.sql("UPDATE unit SET state = 'valid' WHERE id & 0xffffffff < ?", most)
    project.sql("UPDATE batch SET valid_count = ?", most - 1)
    for state in states:
        page = project.call("GET", f"/batches/{state}/units?state={state}").json()
        assert ([unit["unit"] for unit in page["units"]], page["next"]) == ([most], most), state
    return "each finds the last unit, and leaves the next to another page"
