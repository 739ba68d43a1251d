"""The server's routes, as its source has them."""

import re

from harness.programs import ROOT

_TABLE = (ROOT / "server/api/routes.c").read_text().partition("api_routes[] = {")[2]
_TABLE = _TABLE.partition("{0},")[0]

ROUTES = re.findall(r'\{"([A-Z]+)",\s+"([^"]+)",', _TABLE)
assert len(ROUTES) == _TABLE.count("{"), "a row of the table is not in the usual form"

_ALL = {"stranger", "admin", "submitter", "reader", "monitor", "invite", "account", "host"}
ROLES = {
    (method, path): _ALL if "ANYONE" in callers else set(callers.lower().split()) & _ALL
    for method, path, callers in re.findall(r'\{"([A-Z]+)",\s+"([^"]+)",([^,]+),', _TABLE)
}
