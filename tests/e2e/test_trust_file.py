"""`lull trust`, with a real server and real agents."""

import json
import re
import shutil
import subprocess

import pytest

from harness import reference, work
from harness.programs import lull, run, wait_for
from harness.project import link_fields
from harness.trust import Key, in_seconds, minisign, trust_file


@pytest.fixture(autouse=True)
def own_memory(tmp_path, monkeypatch):
    """What lull has seen is kept by URL, and another test may have had this port."""
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))


def change(project, *args, **options):
    return project.lull("trust", *args, "--key", project.key, **options).stderr


def shown(project):
    return json.loads(project.lull("trust", "show", "--json").stdout)


def distrust(project):
    return [phrase for (phrase,) in project.sql("SELECT distrust FROM bundle ORDER BY id")]


def await_serial(agent, serial):
    def look():
        return agent.ask(command="status")["projects"][0]["trust"]["serial"] == serial

    wait_for(look, "the agent to take the trust file", 20)


def compute(project, name):
    work.submit(project, "collatz", name=name, count=30)
    assert project.results(name, timeout=30)[0]["result"] == reference.collatz(1, 30)


def server_says(project, *args, **options):
    return run("lull-server", args[0], project.folder, *args[1:], **options)


def rotate_pin(project, *args):
    pin = server_says(project, "link", "--next-pin").stdout.strip()
    change(project, "rotate-pin", pin, *args)
    project.tls = None
    return pin.partition("=")[2]


def rotate_root(project, name, *args):
    new = Key(project.home, name)
    change(project, "rotate-root", new.public, "--key", new.secret, *args)
    project.key, project.public_key = new.secret, new.public


def test_a_publisher_signs_only_its_apps_and_only_until_it_is_removed(project, bundles):
    def publish(app, status=0):
        return project.lull("publish", bundles(app), "--key", ada.secret, status=status).stderr

    def post(app):
        manifest = (bundles(app) / "manifest.json").read_text()
        reply = project.call(
            "POST", "/bundles", {"manifest": manifest, "signature": ada.sign(manifest)}
        )
        return reply.status, reply.json()["detail"]

    keygen = ["keygen", project.home, "--publisher", "ada"]
    assert "--no-password" in lull(*keygen, status=1).stderr, "it is encrypted unless one asks"
    lull(*keygen, "--no-password")
    ada, agent = Key(project.home, "ada"), project.add_agent()
    assert shown(project)["file"] is None and "another key" in publish("collatz", 1)

    change(project, "add-publisher", ada.public, "--app", "collatz")
    await_serial(agent, 1)
    publish("collatz")
    compute(project, "first")
    assert "may not sign that app" in publish("bookmark", 1)
    assert post("bookmark") == (
        422,
        "this bundle of bookmark may not run: the key that signed it may not sign that app",
    )

    change(project, "remove-publisher", "ada")
    assert distrust(project) == ["the key that signed it has been removed"]
    assert post("collatz")[0] == 422
    assert "has been removed" in project.submit("collatz", status=1).stderr
    server_says(project, "check")
    assert "new signature" in change(project, "sign-again", "collatz", "--signed-by", ada.public)
    assert distrust(project) == [""]
    await_serial(agent, 2)
    compute(project, "second")

    change(project, "revoke-key", ada.public)
    assert "is revoked" in change(project, "add-publisher", ada.public, "--app", "a", status=1)
    work.submit(project, "collatz", name="long", count=1 << 47)
    work.await_state(agent, "computing")
    change(project, "revoke-bundle", bundles("collatz"))
    wait_for(lambda: not agent.runners(), "the task to stop", 20)
    assert distrust(project) == ["it is revoked"]
    refused = project.lull("publish", bundles("collatz"), "--key", project.key, status=1)
    assert "it is revoked" in refused.stderr

    project.sql("UPDATE bundle SET distrust = ''")
    project.sql("UPDATE trust SET text = CAST(text || ' ' AS BLOB) WHERE serial = 2")
    faults = server_says(project, "check", status=1).stdout
    assert "marked as trusted" in faults and "trust: the file after serial 1" in faults


def test_either_program_signs_offline_and_a_serial_only_rises(project, tmp_path):
    def trust(*args, **options):
        return project.lull("trust", *args, **options).stderr

    draft, file = tmp_path / "draft", tmp_path / "draft/trust.json"
    assert "--out DIR" in trust("renew", status=2)
    trust("revoke-bundle", "ab" * 32, "--out", draft)
    trust("add-publisher", Key(tmp_path, "ada").public, "--app", "heat", "--out", draft)
    assert "not signed" in trust("publish", draft, status=1)
    file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b"\r\n"))
    assert minisign("-S", "-s", project.key, "-m", file).returncode == 0
    assert "is signed" in trust("renew", "--out", draft, status=1)
    trust("publish", draft)
    first = project.call("GET", "/trust", token=None).json()

    new = Key(tmp_path, "new")
    trust("rotate-root", new.public, "--out", draft)
    assert "by the root key" in trust("sign", draft, "--key", tmp_path / "ada.key", status=1)
    signed = lull("trust", "sign", draft, "--key", project.key).stderr
    assert "ab" * 32 in signed and "may sign       heat" in signed, "it shows what it signs"
    assert "successor's key" in trust("publish", draft, status=1)
    second = ["-m", file, "-x", draft / "trust.json.successor.minisig"]
    assert minisign("-S", "-s", new.secret, *second).returncode == 0
    trust("publish", draft)
    trust("publish", draft)
    trust("show", "--out", tmp_path / "copy")
    assert minisign("-Vp", project.public_key, "-m", tmp_path / "copy/trust.json").returncode == 0

    old = Key(project.key.parent, "root")
    for signed, status, cause in [
        (first, 422, "another key"),
        (trust_file(old, 3), 422, "another key"),
        (trust_file(new, 2), 409, "never goes back"),
        (trust_file(new, 3, expires=in_seconds(-1)), 400, "expired"),
        (trust_file(new, 3, tls_pins=["A" * 43]), 409, "does not list this server's TLS key"),
        (trust_file(new, 3, successor=old), 409, "was the root key before"),
    ]:
        reply = project.call("POST", "/trust", signed)
        assert reply.status == status and cause in reply.json()["detail"]
    assert project.call("POST", "/trust", trust_file(new, 3), token=None).status == 401
    assert shown(project)["server_serial"] == 2


def test_nobody_joins_again_after_the_root_key_and_the_pin_change(project, bundles):
    project.publish(bundles("collatz"))
    awake, asleep = project.add_agent(), project.add_agent(start=False)
    lull("login", project.admin_link)
    elsewhere = {"XDG_CONFIG_HOME": str(project.home / "elsewhere")}
    lull("login", project.admin_link, env=elsewhere)
    first_key = {name: (project.folder / name).read_bytes() for name in ("tls.crt", "tls.key")}

    rotate_pin(project)
    rotate_root(project, "second", "--app", "collatz")
    assert distrust(project) == [""], "the former key may still sign that app"
    rotate_root(project, "third")
    handed_over = server_says(project, "link").stdout.strip()
    pin = rotate_pin(project)
    new_link = server_says(project, "link").stdout
    assert new_link == (project.folder / "join.link").read_text()
    assert link_fields(new_link)["pin"] == pin and link_fields(new_link)["serial"] == "4"
    assert link_fields(new_link)["root"] != link_fields(project.join_link)["root"]
    lull("status", env=elsewhere)
    server_says(project, "check")

    asleep.start()
    agents = [awake, asleep, *map(project.add_agent, [project.join_link, handed_over, new_link])]
    for agent in agents:
        await_serial(agent, 4)
    project.submit("collatz", "--set", "count=30", "--quorum", "5")
    assert project.results(timeout=30)[0]["validation"]["agreed"] == 5
    assert link_fields(asleep.command_line("link").stdout)["pin"] == pin
    assert "has taken that up" in asleep.command_line("join", new_link).stderr
    agents[-1].command_line("join", project.join_link)
    assert project.sql("SELECT count(*) FROM host") == [(5,)], "either link is the same project"

    assert project.server.stop() is None
    for name, content in first_key.items():
        (project.folder / name).write_bytes(content)
    project.server.start()
    assert "does not list this server's TLS key" in project.server.log()
    assert "does not match the pin" in lull("status", env=elsewhere, status=1).stderr
    wait_for(lambda: "does not match the pin" in awake.log(), "the retired key to be refused")


def test_a_restore_does_not_take_the_trust_file_back(project, bundles, tmp_path):
    def restore():
        assert project.server.stop() is None
        if is_lost:
            shutil.rmtree(project.folder)
        said = server_says(project, "restore", tmp_path / "backup").stderr
        project.server.start()
        return said

    project.publish(bundles("collatz"))
    project.publish(bundles("bookmark"))
    agent = project.add_agent()
    server_says(project, "backup", tmp_path / "backup")
    rotate_root(project, "second")
    change(project, "revoke-bundle", "bookmark")
    rotate_pin(project)
    change(project, "sign-again", bundles("collatz"))
    await_serial(agent, 3)
    assert agent.stop() is None
    link = server_says(project, "link").stdout

    is_lost = False
    assert "Kept trust file 3" in restore()
    assert distrust(project) == ["", "it is revoked"] and shown(project)["server_serial"] == 3
    assert server_says(project, "link").stdout == link == (project.folder / "join.link").read_text()
    server_says(project, "check")

    is_lost = True
    assert '"lull trust publish" gives it back' in restore()
    assert "the server lacks trust file 3" in project.lull("trust", "show").stderr
    rotate_pin(project, f"--accept-pin={link_fields(project.join_link)['pin']}")
    assert distrust(project) == ["the key that signed it has been removed", "it is revoked"]
    project.publish(bundles("collatz"))
    agent.start()
    compute(project, "after")
    server_says(project, "check")
    server_says(project, "backup", tmp_path / "backup")


def test_operators_hear_60_days_before_anything_expires(project, bundles):
    def warnings():
        metrics = project.call("GET", "/metrics").body.decode()
        checked = server_says(project, "check", "--json")
        said = [
            project.lull("trust", "show").stderr,
            project.lull("publish", bundles("collatz"), "--key", project.key).stderr,
            project.lull("status").stderr,
            checked.stderr,
            "\n".join(json.loads(checked.stdout).get("warnings", [])),
        ]
        counts = {len(re.findall(r"expires on \S+ within \d+ days", one)) for one in said}
        return counts | {int(re.search(r"^lull_expiry_warnings (\d)", metrics, re.M)[1])}

    change(project, "renew", "--days", "61")
    assert warnings() == {0} and "Warning" not in project.server.log()
    change(project, "renew", "--days", "59")
    assert warnings() == {1}
    wait_for(lambda: "the trust file expires on" in project.server.log(), "a line in the log")

    made = "openssl req -x509 -key tls.key -days 30 -subj /CN=p -out new.crt -addext"
    subprocess.run([*made.split(), "subjectAltName=IP:127.0.0.1"], cwd=project.folder, check=True)
    (project.folder / "new.crt").replace(project.folder / "tls.crt")
    wait_for(lambda: "tls.crt expires on" in project.server.log(), "a line in the log")
    project.tls = None
    assert warnings() == {2}
    change(project, "renew")
    assert warnings() == {1}
