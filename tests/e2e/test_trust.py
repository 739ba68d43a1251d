"""Signatures, hashes and pins: when one is wrong, nothing runs and the message says which."""

import json
import shutil
import subprocess

import pytest

from harness import reference
from harness.host import sha256
from harness.programs import ROOT, lull, run, wait_for
from harness.project import link_fields
from harness.trust import minisign


@pytest.fixture
def bundle(bundles, tmp_path):
    return shutil.copytree(bundles("collatz"), tmp_path / "bundle")


def test_stock_minisign_verifies_our_bundles(tmp_path):
    lull("keygen", tmp_path, "--no-password")
    built = lull(
        "build",
        ROOT / "kernels/collatz",
        "--out",
        tmp_path / "bundle",
        "--no-gpu",
        "--key",
        tmp_path / "root.key",
    )
    manifest = tmp_path / "bundle/manifest.json"
    assert built.stdout.strip() == sha256(manifest.read_bytes())
    assert minisign("-V", "-p", tmp_path / "root.pub", "-m", manifest).returncode == 0
    manifest.write_text(manifest.read_text() + " ")
    assert minisign("-V", "-p", tmp_path / "root.pub", "-m", manifest).returncode == 1


@pytest.mark.parametrize("style", [[], ["-l"]], ids=["prehashed", "legacy"])
def test_a_manifest_that_minisign_signed_is_accepted(project, bundle, style):
    assert minisign("-S", *style, "-s", project.key, "-m", bundle / "manifest.json").returncode == 0
    project.lull("publish", bundle)
    project.submit("collatz", "--set", "count=30", "--quorum", "1")
    project.add_agent()
    assert project.results()[0]["result"] == reference.collatz(1, 30)


def test_encrypted_keys_work_in_both_programs(tmp_path, bundle):
    lull("keygen", tmp_path, stdin="correct horse\n")
    key, manifest = tmp_path / "root.key", bundle / "manifest.json"
    assert minisign("-S", "-s", key, "-m", manifest, stdin="correct horse\n").returncode == 0
    build = ["build", ROOT / "kernels/collatz", "--out", bundle, "--no-gpu", "--key", key]
    assert "wrong password" in lull(*build, stdin="horse\n", status=1).stderr
    lull(*build, stdin="correct horse\r\n")
    assert minisign("-V", "-p", tmp_path / "root.pub", "-m", manifest).returncode == 0


def test_keys_and_projects_are_never_overwritten(project):
    before = project.key.read_bytes()
    assert (
        "never overwritten" in lull("keygen", project.key.parent, "--no-password", status=1).stderr
    )
    assert (
        "never overwritten"
        in run(
            "lull-server",
            "init",
            project.folder,
            "--root-key",
            project.public_key,
            "--url",
            "https://a",
            status=1,
        ).stderr
    )
    assert project.key.read_bytes() == before and project.key.stat().st_mode & 0o077 == 0
    assert project.call("GET", "/batches").status == 200


def test_publishing_refuses_what_no_agent_would_run(project, bundle, tmp_path):
    assert "not signed" in project.lull("publish", bundle, status=1).stderr
    assert (
        minisign("-GW", "-p", tmp_path / "other.pub", "-s", tmp_path / "other.key").returncode == 0
    )
    assert (
        "signed by another key"
        in project.lull("publish", bundle, "--key", tmp_path / "other.key", status=1).stderr
    )

    minisign("-S", "-s", project.key, "-m", bundle / "manifest.json")
    changed = (bundle / "manifest.json").read_text().replace("999999", "999998")
    reply = project.call(
        "POST",
        "/bundles",
        {"manifest": changed, "signature": (bundle / "manifest.json.minisig").read_text()},
    )
    assert reply.status == 422 and "changed after it was signed" in reply.json()["detail"]

    (bundle / "cpu.so").write_bytes((bundle / "cpu.so").read_bytes()[:-1])
    assert "cpu.so is truncated" in project.lull("publish", bundle, status=1).stderr
    assert project.sql("SELECT * FROM bundle") == []


def stored_variant(project, bundle):
    name = sha256((bundle / "cpu.so").read_bytes())
    return project.folder / "files" / name[:2] / name


def change_manifest(project, bundle):
    changed = (bundle / "manifest.json").read_bytes().replace(b"16384", b"16385")
    project.sql("UPDATE bundle SET manifest = ?", changed)


def swap_for_another_signed_bundle(project, bundle):
    (bundle / "manifest.json").write_text((bundle / "manifest.json").read_text() + "\n")
    minisign("-S", "-s", project.key, "-m", bundle / "manifest.json")
    project.sql(
        "UPDATE bundle SET manifest = ?, signature = ?",
        *[(bundle / name).read_bytes() for name in ("manifest.json", "manifest.json.minisig")],
    )


def sign_with_another_key(project, bundle):
    lull("keygen", bundle / "other", "--no-password")
    minisign("-S", "-s", bundle / "other/root.key", "-m", bundle / "manifest.json")
    project.sql("UPDATE bundle SET signature = ?", (bundle / "manifest.json.minisig").read_bytes())


def edit_variant(change):
    def edit(project, bundle):
        path = stored_variant(project, bundle)
        path.write_bytes(change(path.read_bytes()))

    return edit


def send_value_out_of_range(project, bundle):
    project.sql("UPDATE unit SET spec = ?", json.dumps({"params": {"start": 0, "count": 5}}))


@pytest.mark.parametrize(
    "tamper, cause",
    [
        (change_manifest, "manifest.json does not match its signature"),
        (swap_for_another_signed_bundle, "the manifest of another bundle"),
        (sign_with_another_key, "signed by another key"),
        (
            lambda project, _: project.sql("UPDATE bundle SET signature = x'00'"),
            "signature of manifest",
        ),
        (edit_variant(lambda content: content[:-1] + b"x"), "cpu.so has been changed: its SHA-256"),
        (edit_variant(lambda content: content[:1000]), "cpu.so is truncated"),
        (edit_variant(lambda content: content * 50), "cpu.so has been changed: it has more than"),
        (send_value_out_of_range, "start is 0, but collatz takes"),
    ],
)
def test_an_agent_runs_nothing_that_the_server_has_tampered_with(project, bundle, tamper, cause):
    project.publish(bundle)
    project.submit("collatz", "--quorum", "1")
    tamper(project, bundle)
    agent = project.add_agent()

    assert cause in project.await_problem()
    assert cause in agent.command_line("status").stdout and cause in agent.log()
    assert agent.runners() == [] and "running collatz" not in agent.log()
    assert project.feed() == [], "and it is not the unit's fault"


def test_a_damaged_cache_is_fetched_again(project, bundle):
    project.publish(bundle)
    project.submit("collatz", "--quorum", "1")
    agent = project.add_agent()
    expected = project.results()[0]["result"]
    assert agent.stop() is None
    for path in agent.files("cache"):
        path.write_bytes(bytes(path.stat().st_size))

    project.submit("collatz", "--quorum", "1", name="again")
    agent.start()
    assert project.results("again")[0]["result"] == expected
    assert "cpu.so has been changed" in agent.log()


def test_a_wrong_pin_is_named_and_nobody_joins(make_project, tmp_path):
    project, other = make_project(), make_project()

    def mispinned(link):
        return link.replace(link_fields(link)["pin"], link_fields(other.join_link)["pin"])

    joined = run(
        "lull-agent", "--dir", tmp_path / "a", "join", mispinned(project.join_link), status=1
    )
    assert "does not match the pin" in joined.stderr
    assert "does not match the pin" in lull("login", mispinned(project.admin_link), status=1).stderr
    assert project.sql("SELECT * FROM host") == []

    agent = project.add_agent()
    assert project.server.stop() is None
    for name in ("tls.crt", "tls.key"):
        shutil.copy(other.folder / name, project.folder)
    project.server.start()
    wait_for(lambda: "does not match the pin" in agent.command_line("status").stdout, "the message")


def test_a_link_cut_short_anywhere_is_refused(project, tmp_path):
    for end in range(5, len(project.admin_link), 7):
        assert "link" in lull("login", project.admin_link[:end], status=1).stderr
    joined = run("lull-agent", "--dir", tmp_path / "a", "join", project.admin_link, status=1)
    assert "admin link" in joined.stderr


def test_an_operators_own_certificate_is_checked_not_pinned(make_project, tmp_path):
    def openssl(name, *args):
        subprocess.run(
            [
                "openssl",
                "req",
                "-x509",
                "-newkey",
                "ec",
                "-pkeyopt",
                "ec_paramgen_curve:P-256",
                "-nodes",
                "-subj",
                f"/CN={name}",
                "-keyout",
                f"{name}.key",
                "-out",
                f"{name}.crt",
                *args,
            ],
            cwd=tmp_path,
            check=True,
            capture_output=True,
        )

    openssl("authority")
    openssl(
        "server",
        "-CA",
        "authority.crt",
        "-CAkey",
        "authority.key",
        "-addext",
        "subjectAltName=IP:127.0.0.1",
    )
    own = ["--tls-cert", tmp_path / "server.crt", "--tls-key", tmp_path / "server.key"]
    project = make_project(*own)

    assert "pin" not in link_fields(project.join_link)
    assert "is not trusted" in project.lull("status", status=1).stderr
    project.lull("status", env={"SSL_CERT_FILE": str(tmp_path / "authority.crt")})
    assert (
        "not for example.org"
        in run(
            "lull-server",
            "init",
            tmp_path / "p",
            "--url",
            "https://example.org",
            "--root-key",
            project.public_key,
            *own,
            status=1,
        ).stderr
    )


def test_the_cpu_is_used_only_where_it_is_allowed(make_project, bundles):
    allowed, refused = make_project(), make_project()
    agent = allowed.add_agent()
    agent.command_line("join", refused.join_link)
    wait_for(lambda: refused.sql("SELECT 1 FROM host WHERE sync_number > 0"), "a sync")
    refused.publish(bundles("collatz"))
    refused.submit("collatz", "--quorum", "1")
    assert refused.sql("SELECT * FROM device") == [] and refused.task_states() == []

    agent.command_line("join", refused.join_link, "--allow", "cpu")
    assert len(refused.results()) == 1
    assert refused.sql("SELECT count(*) FROM host") == [(1,)], "joining again keeps the host"
