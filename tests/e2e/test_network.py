"""Bad certificates, proxies, stalls and power cuts: each is got through, or named with its cure."""

import random
import re
import socket
import socketserver
import ssl
import subprocess
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timezone

import pytest

from harness.host import sha256
from harness.programs import run, wait_for
from harness.project import Project, free_port, link_fields
from harness.proxy import HIDDEN_NAME, Loopback, Proxy
from harness.relay import Relay

PROXY_VARIABLES = ["https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY", "no_proxy", "NO_PROXY"]
PAST, PRESENT, FUTURE = (2001, 2002), (2001, 2201), (2200, 2201)
AUTHORITY_CONF = """
[ca]
default_ca = own
[own]
database = index
new_certs_dir = .
rand_serial = yes
unique_subject = no
default_md = sha256
copy_extensions = copy
policy = any
[any]
commonName = supplied
"""


@pytest.fixture(autouse=True)
def no_inherited_proxy(monkeypatch):
    for name in PROXY_VARIABLES:
        monkeypatch.delenv(name, raising=False)


@pytest.fixture(scope="module")
def link_to(tmp_path_factory):
    """Makes links, with a token, to addresses where no lull server is."""
    fields = link_fields(Project(tmp_path_factory.mktemp("links") / "project").admin_link)

    def make(address, pinned=False):
        kept = [f"{name}={value}" for name, value in fields.items() if pinned or name != "pin"]
        return f"https://{address}/#{','.join(kept)}"

    return make


def refusal(folder, link, **env):
    return run("lull-agent", "--dir", folder / "agent", "join", link, status=1, env=env).stderr


@pytest.fixture(scope="module", autouse=True)
def unanswered_join(link_to, tmp_path_factory):
    """An agent is patient for 20 seconds, so this begins first and waits beside the other tests."""
    folder, env = tmp_path_factory.mktemp("silence"), dict.fromkeys(PROXY_VARIABLES, "")
    with ThreadPoolExecutor() as pool, socket.create_server(("127.0.0.1", 0)) as silent:
        yield pool.submit(refusal, folder, link_to(f"127.0.0.1:{silent.getsockname()[1]}"), **env)


def certify(folder, name, years=PRESENT, signer=None, host=None):
    """Writes NAME.crt and NAME.key: a server's if it has a host, and otherwise an authority's."""
    (folder / "ca.conf").write_text(AUTHORITY_CONF)
    (folder / "index").touch()
    extension = f"subjectAltName={host}" if host else "basicConstraints=critical,CA:true"
    for command in (
        f"req -new -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN={name} "
        f"-keyout {name}.key -out request -addext {extension}",
        f"ca -batch -notext -config ca.conf -in request -out {name}.crt "
        f"-startdate {years[0]}0101000000Z -enddate {years[1]}0101000000Z "
        f"-keyfile {signer or name}.key " + (f"-cert {signer}.crt" if signer else "-selfsign"),
    ):
        subprocess.run(["openssl", *command.split()], cwd=folder, check=True, capture_output=True)
    return str(folder / f"{name}.crt")


class Overhear(socketserver.BaseRequestHandler):
    def handle(self):
        try:
            with self.server.tls.wrap_socket(self.request, server_side=True) as connection:
                self.server.heard += connection.recv(65536)
        except OSError:
            return


class Impostor(Loopback):
    """Shows server.crt, and keeps what it is sent. `heard` is complete after its `with`."""

    daemon_threads = False

    def __init__(self, folder):
        self.heard, self.tls = b"", ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.tls.load_cert_chain(folder / "server.crt", folder / "server.key")
        super().__init__(Overhear)


def meet(folder, link_to, root=PRESENT, years=PRESENT, host="IP:127.0.0.1", pinned=False, **env):
    """Tries to join a server with such a certificate: gives what was said, and what was sent."""
    env = {"SSL_CERT_FILE": certify(folder, "root", root), **env}
    certify(folder, "server", years, "root", host)
    with Impostor(folder) as impostor:
        said = refusal(folder, link_to(impostor.address, pinned), **env)
    return said, impostor.heard


def test_a_good_certificate_is_given_the_token(tmp_path, link_to):
    assert b"Authorization: Bearer " in meet(tmp_path, link_to)[1]


@pytest.mark.parametrize("years", [PRESENT, PAST])
def test_an_unknown_authority_is_named_and_the_clock_is_not_blamed(tmp_path, link_to, years):
    said, heard = meet(tmp_path, link_to, years=years, SSL_CERT_FILE=certify(tmp_path, "other"))
    assert 'does not know its authority, "root"' in said and "ca-certificates" in said
    assert "clock" not in said and heard == b""


@pytest.mark.parametrize("name", ["missing.pem", "empty.pem"])
def test_a_machine_without_authorities_is_told_so(tmp_path, link_to, name):
    (tmp_path / "empty.pem").touch()
    said, heard = meet(tmp_path, link_to, SSL_CERT_FILE=str(tmp_path / name))
    assert "no certificate authorities can be read" in said and name in said and heard == b""


def test_an_expired_root_is_told_from_an_expired_server(tmp_path, link_to):
    said, heard = meet(tmp_path, link_to, root=PAST)
    assert "an authority behind it has expired" in said and "ca-certificates" in said
    assert heard == b""


def test_a_certificate_for_another_name_says_which(tmp_path, link_to):
    said, heard = meet(tmp_path, link_to, host="DNS:portal.test")
    assert "is for portal.test" in said and "clock" not in said and heard == b""


@pytest.mark.parametrize("years, verdict", [(PAST, "has expired"), (FUTURE, "is not valid yet")])
def test_a_certificate_out_of_date_gives_its_dates_and_the_clock(tmp_path, link_to, years, verdict):
    before = datetime.now(timezone.utc).timestamp()
    said, heard = meet(tmp_path, link_to, years=years)
    assert f"{verdict}: it is for {years[0]}-01-01T00:00:00Z to {years[1]}-01-01T00:00:00Z" in said
    shown = re.search(r"clock says (\S+)Z\. If the clock is wrong", said)[1]
    shown = datetime.fromisoformat(shown + "+00:00").timestamp()
    assert before - 2 <= shown <= datetime.now(timezone.utc).timestamp() and heard == b""


def test_a_wrong_pin_is_not_excused_by_a_good_certificate(tmp_path, link_to):
    said, heard = meet(tmp_path, link_to, pinned=True)
    assert "does not match the pin" in said and "current link" in said
    assert heard.startswith(b"GET /api/v1/trust?") and b"Authorization" not in heard


def test_a_pinned_link_works_whatever_the_clock_says(make_project, tmp_path):
    certificate = certify(tmp_path, "server", FUTURE, host="IP:127.0.0.1")
    project = make_project("--tls-cert", certificate, "--tls-key", tmp_path / "server.key")
    project.add_agent(start=False)
    assert project.sql("SELECT count(*) FROM host") == [(1,)]


def test_a_name_that_does_not_resolve_is_named(tmp_path, link_to):
    assert f"cannot find the address of {HIDDEN_NAME}" in refusal(tmp_path, link_to(HIDDEN_NAME))


def test_status_names_a_refused_connection_until_the_server_is_back(project):
    agent = project.add_agent()
    project.server.kill()
    message = f"refused the connection: its server is not running, or not on port {project.port}"
    wait_for(lambda: message in agent.command_line("status").stdout, "the message")
    project.server.start()
    wait_for(lambda: "Problem" not in agent.command_line("status").stdout, "the message to go")


@pytest.mark.parametrize(
    "setting, options, message",
    [
        (
            "http://me:s3cret@{hidden}:81",
            {},
            "{hidden}:81, which https_proxy names, cannot be found",
        ),
        ("me:s3cret@{closed}", {}, "{closed}, which https_proxy names, cannot be reached"),
        ("http://{proxy}", {"login": "me:right"}, "{named} wants a password"),
        ("socks5://{proxy}", {"login": "me:right"}, "{named} wants a password"),
        ("http://me:s3cret@{proxy}", {"login": "me:right"}, "{named} did not accept the user"),
        ("socks5://me:s3cret@{proxy}", {"login": "me:right"}, "{named} did not accept the user"),
        ("http://me:s3cret@{proxy}", {"port": 1}, "{named} refused a tunnel"),
        ("socks5://me:s3cret@{proxy}", {"port": 1}, "{named} refused a tunnel"),
        ("http://me:s3cret@{proxy}", {"status": 502}, "{named} could not reach"),
        ("ftp://me:s3cret@{proxy}", {}, "https_proxy does not name a proxy"),
        ("http://me:s3cret@{proxy}x", {}, "https_proxy does not name a proxy"),
        ("http://me:a@s3cret{hidden}/b@{proxy}", {}, "https_proxy does not name a proxy"),
        ("http://me:s3cret{long}@{proxy}", {}, "https_proxy does not name a proxy"),
    ],
)
def test_a_proxys_trouble_is_named_without_its_password(
    tmp_path, link_to, setting, options, message
):
    port = free_port()
    with Proxy(**{"port": port, **options}) as proxy:
        words = {
            "proxy": proxy.address,
            "named": f"the proxy {proxy.address}, which https_proxy names,",
            "closed": f"127.0.0.1:{port}",
            "hidden": HIDDEN_NAME,
            "long": "x" * 2000,
        }
        link = link_to(f"{HIDDEN_NAME}:{port}")
        said = refusal(tmp_path, link, https_proxy=setting.format(**words))
    assert message.format(**words) in said and "s3cret" not in said


def test_a_proxys_certificate_is_told_from_the_servers(tmp_path, link_to):
    certify(tmp_path, "root")
    certify(tmp_path, "server", PAST, "root", f"DNS:{HIDDEN_NAME}")
    env = {"SSL_CERT_FILE": str(tmp_path / "root.crt")}
    with Impostor(tmp_path) as impostor, Proxy(impostor.server_address[1]) as proxy:
        link = link_to(f"{HIDDEN_NAME}:{proxy.port}")
        beyond = refusal(tmp_path, link, https_proxy=proxy.address, **env)
        at = refusal(tmp_path, link, https_proxy=f"https://me:s3cret@{impostor.address}", **env)
    assert "has expired" in beyond and "proxy" not in beyond
    assert f"{impostor.address}, which https_proxy names, has a certificate that is not" in at
    assert impostor.heard == b""


def submit_copy(project, bundles, size, name="batch"):
    """A unit whose output file is its input file. Gives that file's hash."""
    content = random.Random(size).randbytes(size * size * 4)
    (plate := project.home / "plate").write_bytes(content)
    project.publish(bundles("heat"))
    values = [f"--set=start={plate}", f"--set=size={size}", "--set=steps=0"]
    project.submit("heat", *values, "--quorum", "1", name=name)
    return sha256(content)


@pytest.mark.parametrize(
    "variable, setting, login",
    [
        ("https_proxy", "http://", None),
        ("HTTPS_PROXY", "me:p%40ss@", "me:p@ss"),
        ("all_proxy", "socks5://me:p%40ss@", "me:p@ss"),
        ("ALL_PROXY", "socks4://", None),
    ],
)
def test_all_work_goes_through_a_proxy_which_looks_the_name_up(
    project, bundles, monkeypatch, variable, setting, login
):
    expected = submit_copy(project, bundles, 256)
    with Proxy(project.port, login) as proxy:
        monkeypatch.setenv(variable, setting + proxy.address)
        project.add_agent(project.join_link.replace("127.0.0.1", HIDDEN_NAME))
        assert project.results()[0]["files"]["now"]["sha256"] == expected
    assert set(proxy.asked) == {HIDDEN_NAME}


@pytest.mark.parametrize(
    "host, env, is_direct",
    [
        (HIDDEN_NAME, {"no_proxy": HIDDEN_NAME}, True),
        (HIDDEN_NAME, {"NO_PROXY": "other.test, .LULL.test"}, True),
        (HIDDEN_NAME, {"no_proxy": "*"}, True),
        (HIDDEN_NAME, {"no_proxy": "ull.test,.,127.0.0.0/8"}, False),
        ("127.0.0.1", {}, True),
        ("127.0.0.2", {"no_proxy": "127.0.0.2"}, True),
        ("127.0.0.2", {"no_proxy": "127.0.0.0/30"}, True),
        ("127.0.0.2", {"no_proxy": "127.0.0.0/31,0.2,127.0.0.2/33"}, False),
    ],
    ids=lambda value: str(value).replace(HIDDEN_NAME, "name"),
)
def test_no_proxy_is_honoured(tmp_path, link_to, host, env, is_direct):
    with Proxy(port=1) as proxy:
        link = link_to(f"{host}:{free_port()}")
        said = refusal(tmp_path, link, https_proxy=proxy.address, **env)
    assert proxy.asked == ([] if is_direct else [host])
    assert ("cannot find the address" in said or "refused the connection" in said) == is_direct


@pytest.mark.parametrize("uploads_only", [False, True], ids=["download", "upload"])
def test_other_tasks_finish_while_a_transfer_is_stalled(project, bundles, uploads_only):
    submit_copy(project, bundles, 512, name="stalled")
    project.publish(bundles("collatz"))
    relay = Relay(project, most_bytes=500000, stalls=True, uploads_only=uploads_only)
    project.add_agent(relay.link)
    wait_for(lambda: relay.stalled, "the transfer to stall")

    project.submit("collatz", "--sweep", "count=1,2,3", "--quorum", "1")
    assert len(project.results(timeout=50)) == 3
    assert relay.cuts == 0 and project.task_states()[0] == "leased", "it is still stalled"
    relay.close()


def test_a_wrong_key_during_a_download_costs_neither_the_task_nor_its_part(
    project, bundles, tmp_path
):
    expected = submit_copy(project, bundles, 512)
    certify(tmp_path, "server", host="IP:127.0.0.1")
    relay = Relay(project, most_bytes=500000, stalls=True)
    agent = project.add_agent(relay.link)
    wait_for(lambda: relay.stalled, "the download to stall")

    with Impostor(tmp_path) as impostor:
        server, relay.target = relay.target, impostor.server_address
        relay.drop_stalled()
        wait_for(lambda: "does not match the pin" in agent.log() + str(agent.status()), "the pin")
        assert [path for path in agent.files("cache") if path.suffix == ".part"]
        relay.target, relay.most_bytes = server, 1 << 30
    assert project.results()[0]["files"]["now"]["sha256"] == expected
    assert project.task_states() == ["agreed"] and impostor.heard == b""
    relay.close()


@pytest.mark.parametrize(
    "pattern, damage",
    [
        ("*-now", None),
        ("*-now", lambda content: content[:1000]),
        ("*-now", lambda content: bytes(len(content))),
        ("*.json", lambda content: bytes(len(content))),
    ],
    ids=["output missing", "output cut short", "output zeroed", "report zeroed"],
)
def test_an_outbox_damaged_by_a_power_cut_leaves_nothing_stuck(project, bundles, pattern, damage):
    expected = submit_copy(project, bundles, 512)
    relay = Relay(project, most_bytes=500000, stalls=True, uploads_only=True)
    agent = project.add_agent(relay.link)
    wait_for(lambda: relay.stalled, "half of the upload")
    agent.kill()
    [path] = [path for path in agent.files("outbox") if path.match(pattern)]
    if damage:
        path.write_bytes(damage(path.read_bytes()))
    else:
        path.unlink()

    relay.most_bytes = 1 << 30
    agent.start()
    assert project.results()[0]["files"]["now"]["sha256"] == expected
    wait_for(lambda: agent.files("outbox") == [], "the outbox to empty")
    assert "leased" not in project.task_states()
    relay.close()


def test_a_server_that_never_answers_is_named_as_a_time_out(unanswered_join):
    assert "did not answer in time" in unanswered_join.result()
