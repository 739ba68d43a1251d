"""What the server gives a browser: its files, the headers that confine them, and CORS."""

from contextlib import closing

import pytest

from harness.programs import ROOT
from harness.project import Project, Reply

TYPES = {
    ".html": "text/html; charset=utf-8",
    ".css": "text/css; charset=utf-8",
    ".js": "text/javascript; charset=utf-8",
    ".svg": "image/svg+xml",
}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("site"), host_requests_per_second=10)
    project.server.start()
    yield project
    assert not project.close()


def ask(project, path, method="GET", source="127.0.0.1", **headers):
    with closing(project.connect(source)) as connection:
        named = {name.replace("_", "-"): value for name, value in headers.items()}
        connection.request(method, path, headers=named)
        response = connection.getresponse()
        return Reply(response.status, response.headers, response.read())


def test_a_file_is_sent_again_only_if_it_has_changed(site):
    first = ask(site, "/static/chart.js")
    assert first.status == 200 and b"Chart.js" in first.body
    assert first.headers["Content-Type"] == TYPES[".js"]
    assert first.headers["Cache-Control"] == "no-cache"
    tag = first.headers["ETag"]
    for known, status in [(tag, 304), (f'"a", W/{tag}', 304), ('"a"', 200)]:
        body = first.body if status == 200 else b""
        again = ask(site, "/static/chart.js", If_None_Match=known)
        assert (again.status, again.headers["ETag"], again.body) == (status, tag, body)
    head = ask(site, "/static/chart.js", "HEAD")
    assert (head.status, head.headers["Content-Length"]) == (200, str(len(first.body)))


def test_only_the_served_files_are_there(site):
    assert (ROOT / "web/web.mk").exists()
    for path in ["web.mk", "", "../Makefile", "%2e%2e/server.conf", "eslint.config.js"]:
        assert ask(site, "/static/" + path, source="127.0.0.2").status == 404
    refused = ask(site, "/static/chart.js", "POST")
    assert (refused.status, refused.headers["Allow"]) == (405, "GET")


def test_files_are_not_held_to_the_rate_of_calls(site):
    with closing(site.connect("127.0.0.3")) as connection:
        for path in ["/static/chart.js"] * 200 + ["/api/v1/project"]:
            connection.request("HEAD", path)
            response = connection.getresponse()
            assert (response.status, response.read()) == (200, b"")


@pytest.mark.parametrize("path", ["/static/chart.js", "/api/v1/project", "/api/v1/hosts", "/x"])
def test_every_reply_is_confined(site, path):
    headers = ask(site, path, source="127.0.0.4").headers
    assert headers["X-Content-Type-Options"] == "nosniff"
    assert headers["Referrer-Policy"] == "no-referrer"
    policy = dict(rule.split(" ", 1) for rule in headers["Content-Security-Policy"].split("; "))
    assert policy["default-src"] == policy["frame-ancestors"] == "'none'"
    assert set(policy.values()) <= {"'none'", "'self'", "'script'"}


def test_other_sites_may_read_only_what_needs_no_token(site):
    allowed = "Access-Control-Allow-Origin"
    public = ask(site, "/api/v1/batches", Origin="https://elsewhere.example").headers
    assert public[allowed] == "*" and "Access-Control-Allow-Credentials" not in public
    assert allowed not in site.call("GET", "/batches").headers
    assert allowed not in site.call("POST", "/agent/join", {}, token=None).headers

    asked = ask(site, "/api/v1/batches/any/results", "OPTIONS")
    assert (asked.status, asked.headers[allowed]) == (204, "*")
    assert asked.headers["Access-Control-Allow-Methods"] == "GET, HEAD"
    assert asked.headers["Access-Control-Allow-Headers"] == "Range, If-None-Match"
    assert ask(site, "/api/v1/agent/join", "OPTIONS").status == 405
