"""A client that holds each request and reply against the server's own OpenAPI document."""

import json
import re
from urllib.parse import quote, urlencode

import jsonschema


def closed(part):
    """The document lets replies gain fields. Here, a field that it does not list is an error."""
    if isinstance(part, list):
        return [closed(item) for item in part]
    if not isinstance(part, dict):
        return part
    copy = {key: closed(value) for key, value in part.items()}
    return {"additionalProperties": False, **copy} if "properties" in part else copy


class Document:
    def __init__(self, content):
        self.content = closed(content)
        self.operations = {
            operation["operationId"]: {**operation, "method": method.upper(), "path": path}
            for path, item in self.content["paths"].items()
            for method, operation in item.items()
        }

    def follow(self, part):
        target = self.content
        for key in part.get("$ref", "#").split("/")[1:]:
            target = target[key]
        return target if "$ref" in part else part

    def parameters(self, operation):
        return {each["name"]: each for each in map(self.follow, operation.get("parameters", []))}

    def check(self, value, schema):
        whole = {**schema, "components": self.content["components"]}
        jsonschema.Draft202012Validator(whole).validate(value)
        return value


class Client:
    """Each operation is a method, named by its id. It gives the reply's content, parsed. `seen` has
    the statuses, types and parameters that each operation has been tried with."""

    def __init__(self, project, token=..., source=None):
        self.project, self.token = project, token
        self.seen = source.seen if source else set()
        self.document = (
            source.document if source else Document(project.call("GET", "/openapi.json").json())
        )

    def using(self, token):
        return Client(self.project, token, self)

    def __getattr__(self, name):
        return lambda *parts, **more: self.call(self.document.operations[name], parts, **more)

    def call(self, operation, parts, body=None, status=None, **named):
        known, headers, query = self.document.parameters(operation), {}, []
        values = dict(zip(re.findall(r"{(\w+)}", operation["path"]), parts, strict=True))
        for name, value in {**values, **named}.items():
            self.document.check(value, known[name]["schema"])
            self.seen.add((operation["operationId"], name))
            if known[name]["in"] == "header":
                headers[name] = value
            elif known[name]["in"] == "query":
                query += [(name, item) for item in as_query(value, known[name])]
        if body is not None:
            kind = "application/json" if isinstance(body, dict) else "application/octet-stream"
            self.document.check(body, operation["requestBody"]["content"][kind].get("schema", {}))
        else:
            assert not operation.get("requestBody", {}).get("required")
        path = operation["path"].format(**{name: quote(str(v)) for name, v in values.items()})
        reply = self.project.call(
            operation["method"], f"{path}?{urlencode(query)}", body, self.token, headers
        )
        assert reply.status == status if status else reply.status < 300, reply.body
        return self.read(operation, reply)

    def read(self, operation, reply):
        responses, kind = operation["responses"], reply.headers.get_content_type()
        code = "default" if reply.status in (401, 403) else str(reply.status)
        schema = self.document.follow(responses[code])["content"][kind].get("schema")
        for name, header in responses[code].get("headers", {}).items():
            self.document.check(reply.headers[name], header["schema"])
        if reply.status < 300:
            self.seen.add((operation["operationId"], kind))
        if kind == "application/x-ndjson":
            return [self.document.check(row, schema) for row in reply.rows()]
        if kind.endswith("json"):
            return self.document.check(reply.json(), schema)
        return self.document.check(reply.body.decode(), schema) if schema else reply.body


def as_query(value, parameter):
    if not isinstance(value, list):
        return [json.dumps(value) if isinstance(value, bool) else value]
    return value if parameter.get("explode", True) else [",".join(value)]
