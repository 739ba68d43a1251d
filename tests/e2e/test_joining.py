"""Who may join, and how fast."""

import json
from concurrent.futures import ThreadPoolExecutor

from harness.crowd import Crowd, read_reply, request_bytes
from harness.programs import run, wait_for
from harness.project import link_fields


def join(project, token=None, source="127.0.0.1"):
    return project.call("POST", "/agent/join", {}, token=token, source=source)


def assert_told_to_wait(reply, seconds, words):
    assert reply.status == 429 and words in reply.json()["detail"], reply.body
    assert seconds / 2 < int(reply.headers["Retry-After"]) <= seconds + 2


def test_joining_by_invitation(make_project, tmp_path):
    project = make_project(joining="invitation")
    assert project.call("GET", "/project", token=None).json()["joining"] == "invitation"

    def agent_join(folder, link, status):
        return run("lull-agent", "--dir", tmp_path / folder, "join", link, status=status).stderr

    assert "by invitation" in agent_join("first", project.join_link, 1)
    link = project.lull("invite", "--label", "for Ada").stdout.strip()
    agent_join("first", link, 0)
    assert "used up" in agent_join("second", link, 1)
    own = run("lull-agent", "--dir", tmp_path / "first", "link").stdout.strip()
    agent_join("second", own, 0)
    assert "for Ada, used 1 of 1 time, until" in project.lull("token", "list").stdout

    token = link_fields(project.lull("invite", "--uses", 3).stdout)["token"]
    with ThreadPoolExecutor(8) as pool:
        replies = list(pool.map(lambda _: join(project, token), range(8)))
    assert sorted(reply.status for reply in replies) == [201] * 3 + [401] * 5
    assert len({reply.json().get("account") for reply in replies} - {None, "admin"}) == 3

    lasting = json.loads(project.lull("invite", "--uses", 0, "--days", 0, "--json").stdout)
    assert lasting["expires"] is None
    welcome = join(project, lasting["token"]).json()
    project.lull("token", "revoke", lasting["id"])
    assert join(project, lasting["token"]).status == 401
    assert project.call("GET", "/project", token=welcome["token"]).status == 200

    brief = project.issue("invite", uses=0, seconds=1)["token"]
    wait_for(lambda: project.call("GET", "/project", token=brief).status == 401, "it to expire")
    assert "invitation expired at" in join(project, brief).json()["detail"]


def test_limits_hold_back_only_whoever_is_past_them(make_project):
    project = make_project(joins_per_hour=2, account_hosts_per_hour=3, failed_logins_per_minute=2)
    first, second = [join(project, source=f"127.0.0.{n}").json() for n in (1, 2)]
    assert_told_to_wait(join(project, source="127.0.0.3"), 1800, "2 new accounts an hour")
    assert join(project, source="127.0.1.1").status == 201
    invitation = project.issue("invite", uses=0)["token"]
    assert [join(project, invitation).status for _ in range(3)] == [201, 201, 429]

    assert [join(project, first["account_token"]).status for _ in range(3)] == [201] * 3
    assert_told_to_wait(join(project, first["account_token"], "127.0.2.1"), 1200, "3 new hosts")
    assert join(project, second["account_token"]).status == 201

    def greet(token, source="127.0.0.1"):
        return project.call("GET", "/project", token=token, source=source)

    assert [greet(f"wrong{n}").status for n in range(2)] == [401, 401]
    assert_told_to_wait(greet("wrong"), 30, "2 bad tokens a minute")
    assert greet("wrong", "127.0.0.2").status == 401
    assert {greet(token).status for token in (project.token, first["token"], None)} == {200}


def test_a_neighbours_flood_costs_a_good_token_nothing(make_project):
    project = make_project(host_requests_per_second=1)
    tokens = [project.issue(role)["token"] for role in ("reader", "monitor", "account", "invite")]
    for token in tokens:
        wait_for(lambda: project.call("GET", "/project", token="wrong").status == 429, "a refusal")
        assert project.call("GET", "/project", token=token).status == 200
    wait_for(lambda: project.call("GET", "/project", token=tokens[0]).status == 429, "its limit")


def test_a_cluster_behind_one_address_is_within_the_defaults(make_project):
    project = make_project(joins_per_hour=None)
    account_token = join(project).json()["account_token"]
    with Crowd(project) as crowd:
        connections = [crowd.dial() for _ in range(20)]
        for token in [account_token] * 25 + [None] * 15:
            for connection in connections:
                connection.sendall(request_bytes("POST", "/agent/join", token, {}))
            assert {read_reply(connection)[0] for connection in connections} == {201}


def test_a_restore_brings_back_no_revoked_token_and_no_use(project, tmp_path):
    reader, invitation = project.issue("reader"), project.issue("invite")["token"]
    run("lull-server", "backup", project.folder, tmp_path / "backup")
    project.lull("token", "revoke", reader["id"])
    welcome = join(project, invitation).json()
    lab = project.issue("account", account="lab", seconds=999)
    project.lull("token", "revoke", "--host", welcome["host"])
    assert project.server.stop() is None
    run("lull-server", "restore", project.folder, tmp_path / "backup")
    project.server.start()
    for token in reader["token"], invitation, welcome["token"]:
        assert project.call("GET", "/project", token=token).status == 401
    assert join(project, welcome["account_token"]).status == 201
    [kept] = project.call("GET", "/tokens?account=lab").json()["tokens"]
    assert kept["expires"] == lab["expires"]
    run("lull-server", "link", project.folder, "--admin", "lab")


def test_a_volunteer_is_told_the_address_of_their_page(project):
    agent = project.add_agent(start=False)
    said = agent.command_line("join", project.join_link, "--allow", "cpu").stderr
    page = agent.status()["projects"][0]["page"]
    origin, _, number = page.partition("/accounts/")
    assert page in said and f"Your page: {page}" in agent.command_line("status").stdout
    assert origin == f"https://127.0.0.1:{project.port}"
    shown = project.call("GET", f"/accounts/{number}", token=None).json()
    assert shown["name"] == agent.status()["projects"][0]["account"]

    # A host that joined before servers told it the number hears it in a sync, and remembers.
    (membership,) = agent.folder.glob("projects/*/project.json")
    membership.write_text(membership.read_text().replace('"account_id"', '"unknown"'))
    assert agent.status()["projects"][0]["page"] is None
    agent.start()
    wait_for(lambda: agent.status()["projects"][0]["page"] == page, "the first sync")
    assert agent.stop() is None and agent.status()["projects"][0]["page"] == page


def test_no_name_is_blank_or_passes_for_another_by_what_cannot_be_seen(project):
    kept = ["\U0001f469\u200d\U0001f52c \u2764\ufe0f", "\u0645\u06cc\u200c\u0631\u0648\u0645"]
    names = [
        ("ada king", "ada king"),
        (" ada \u00a0king\t", "ada king-3"),
        ("\u202ea\u200dda\u200b king\ufe0f", "ada king-4"),
        ("  ", "volunteer-5"),
        ("\u3164\u200d\ufeff", "volunteer-6"),
        *zip(kept, kept),
    ]
    for asked, given in names:
        body = {"name": asked, "host_name": asked}
        assert project.call("POST", "/agent/join", body, token=None).json()["account"] == given
    assert project.call("GET", "/hosts/4").json()["name"] == ""
