"""Checks, through the API, that a batch holds exactly the results that the generator caused."""

import json
from collections import Counter
from contextlib import closing

QUORUM = 2


class WrongResults(Exception):
    pass


def require(condition, complaint):
    if not condition:
        raise WrongResults(complaint)


def right_words(n):
    """What server_app computes."""
    return [(8 * n + i) * 0x9E3779B97F4A7C15 % 2**64 for i in range(8)]


def rows(project, path):
    with closing(project.connect()) as connection:
        headers = {"Authorization": f"Bearer {project.token}"}
        connection.request("GET", "/api/v1" + path, headers=headers)
        response = connection.getresponse()
        require(response.status == 200, f"{path} answered {response.status}")
        rest = b""
        while piece := response.read(1 << 20):
            *lines, rest = (rest + piece).split(b"\n")
            yield from map(json.loads, lines)
        require(not rest, f"{path} ends in the middle of a row")


def confirmed_units(ledger, batch):
    """Those for which the server has accepted a quorum of reports."""
    with open(ledger) as lines:
        counts = Counter(int(unit) for name, unit in map(str.split, lines) if name == batch)
    return {unit for unit, count in counts.items() if count >= QUORUM}


def awaiting_audit(project, batch):
    """These have their quorum, and become valid once a witness has agreed or stayed away."""
    query = (
        "SELECT unit_id & 0xffffffff FROM (SELECT unit_id FROM summons UNION SELECT unit_id FROM "
        "task WHERE state = 'leased' AND is_summoned), batch WHERE id = unit_id >> 32 AND name = ?"
    )
    return {unit for (unit,) in project.sql(query, batch)}


def check_rows(what, found, confirmed, period, awaited=frozenset()):
    """Unit u was submitted with n = 1 + (u - 1) % period."""
    seen = set()
    for row in found:
        unit = row["unit"]
        n = 1 + (unit - 1) % period
        require(row.get("event", "valid") == "valid", f"{what}: unit {unit} is not valid: {row}")
        require(unit not in seen, f"{what}: unit {unit} is there twice")
        require(unit in confirmed, f"{what}: unit {unit} is valid without {QUORUM} reports")
        require(row["params"]["n"] == n, f"{what}: unit {unit} has the wrong parameters")
        words = list(map(int, row["result"]["words"]))
        require(words == right_words(n), f"{what}: unit {unit} has the wrong output")
        seen.add(unit)
    if missing := confirmed - seen - awaited:
        raise WrongResults(f"{what}: {len(missing)} units are missing, such as {min(missing)}")


def check_batch(project, ledger, batch, period):
    """Returns how many results it has checked."""
    confirmed, awaited = confirmed_units(ledger, batch), awaiting_audit(project, batch)
    for route in ("results", "feed"):
        path = f"/batches/{batch}/{route}"
        check_rows(path, rows(project, path), confirmed, period, awaited)
    counts = project.batch(batch)["units"]
    require(
        len(confirmed - awaited) <= counts["valid"] <= len(confirmed) and not counts["failed"],
        f"{batch} counts {counts}, but {len(confirmed)} units have been confirmed",
    )
    return len(confirmed - awaited)
