"""Labels through the API: they come back with results, and hosts never see them."""

import pytest

from harness.host import Host
from harness.project import Project

ODD = 'a "b", }},"inputs":{\tc\nd'


@pytest.fixture(scope="module")
def project(tmp_path_factory, bundles):
    project = Project(tmp_path_factory.mktemp("labels") / "project")
    project.server.start()
    project.publish(bundles("collatz"))
    yield project
    assert not project.close()


def submit(project, name, piece, **order):
    """Returns the first reply that is not a success, or else the last."""
    bundle = project.call("GET", "/apps/collatz").json()["bundle"]
    begun = project.call(
        "POST", "/submissions", {"name": name, "bundle": bundle, "quorum": 1, **order}
    )
    if begun.status != 201:
        return begun
    path = f"/submissions/{begun.json()['submission']}"
    added = project.call("POST", path + "/units", {"first": 1, **piece})
    if added.status != 200:
        return added
    return project.call("POST", path + "/open", {"units": added.json()["next"] - 1})


def rows(labels, *values):
    return {"columns": ["count"], "label_columns": labels, "rows": list(values)}


def test_labels_come_back_and_no_host_sees_them(project):
    piece = rows(["secret", "well"], [5, ODD, 7], [6, "\x1b[2J", None])
    assert submit(project, "kept", piece).status == 200
    host = Host(project)
    lease = host.lease()
    assert lease["params"] == {"start": 1, "count": 5}
    assert "labels" not in lease and "secret" not in str(lease)
    host.held.clear()
    host.sync()

    more = {"units": [{"params": {"count": 7}, "labels": {"well": "B2"}}, {}]}
    assert submit(project, "kept", more, if_exists="append").status == 200
    refused = submit(project, "kept", rows(["plate"], [8, "x"]), if_exists="append")
    assert refused.status == 409 and b"its first unit has: secret, well" in refused.body

    project.add_agent()
    assert [row.get("labels") for row in project.results("kept")] == [
        {"secret": ODD, "well": "7"},
        {"secret": " [2J", "well": ""},
        {"well": "B2"},
        None,
    ]


@pytest.mark.parametrize(
    "piece, cause",
    [
        (rows(["count"], [1, "x"]), "that column for a parameter"),
        (rows(["delay"], [1, "x"]), "that column for a field of the result"),
        (rows(["unit"], [1, "x"]), "that column for the unit's number"),
        (rows(["a", "a"], [1, "x", "y"]), "is given twice"),
        (rows(["a\nb"], [1, "x"]), "must be one line of text"),
        (rows(["a"], [1]), "must be a list of 2 values"),
        (rows(["a"], [1, ["x"]]), "must be a string"),
        (rows(["a"], [1, "x" * 1025]), "has 1025 bytes; the limit is 1024"),
        (rows([f"l{i}" for i in range(33)], [1]), "has 33 entries; the limit is 32"),
        ({"units": [{}, {"labels": {"a": "x"}}]}, "the labels that its first unit has"),
    ],
)
def test_labels_that_do_not_fit_are_refused_with_the_cause(project, piece, cause):
    assert cause in submit(project, "refused", piece).json()["detail"]
    assert project.call("GET", "/batches/refused").status == 404
