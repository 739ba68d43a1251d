"""What a script may rely on, as lists of words under headings, from the programs themselves."""

import re
import tempfile
from pathlib import Path

from harness.programs import lull, run

PROGRAMS = ["lull", "lull-agent", "lull-server", "lull-idle"]
LISTED = re.compile(r"^  ([a-z][\w-]*) ", re.M)
FLAG = re.compile(r"^  (--[\w-]+)( \S)?", re.M)


def commands():
    """A flag that takes a value ends with =."""
    found = {}
    for program in PROGRAMS:
        found[program] = LISTED.findall(run(program, "--help").stdout)
        for command in found[program]:
            text = run(program, command, "--help").stdout
            flags = [name + "=" * bool(value) for name, value in FLAG.findall(text)]
            found[f"{program} {command}"] = LISTED.findall(text) + flags
    return found


def settings():
    with tempfile.TemporaryDirectory() as name:
        home = Path(name)
        lull("keygen", home, "--no-password")
        key, url = home / "root.pub", "https://127.0.0.1:1"
        run("lull-server", "init", home / "project", "--root-key", key, "--url", url)
        run("lull-agent", "--dir", home / "agent", "set", "cpu_threads", "1")
        return {
            path.name: re.findall(r"^[#;]? ?([a-z0-9_]+) =", path.read_text(), re.M)
            for path in (home / "project/server.conf", home / "agent/agent.conf")
        }


def follow(document, part):
    while "$ref" in part:
        keys, part = part["$ref"].split("/")[1:], document
        for key in keys:
            part = part[key]
    return part


def fields(document, schema, path="", within=()):
    """Each field's path with each type or value that it may have."""
    if schema.get("$ref") in within:
        return
    within += (schema["$ref"],) if "$ref" in schema else ()
    schema = follow(document, schema)
    kinds = schema.get("type", [])
    yield from (f"{path}={value}" for value in schema.get("enum", []))
    yield from (f"{path}:{kind}" for kind in ([kinds] if isinstance(kinds, str) else kinds))
    inner = [(f"{path}.{name}", part) for name, part in schema.get("properties", {}).items()]
    inner += [(f"{path}[]", schema.get("items")), (f"{path}.*", schema.get("additionalProperties"))]
    inner += [(path, part) for key in ("oneOf", "anyOf", "allOf") for part in schema.get(key, [])]
    for place, part in inner:
        if isinstance(part, dict):
            yield from fields(document, part, place, within)


def bodies(document, heading, part):
    return {
        f"{heading} {kind}": list(fields(document, content.get("schema", {})))
        for kind, content in follow(document, part).get("content", {}).items()
    }


def operations(document):
    found = {}
    for path, item in document["paths"].items():
        for method, operation in item.items():
            name = f"{method.upper()} {re.sub(r'{[^}]*}', '*', path)}"
            parameters = [follow(document, one) for one in operation.get("parameters", [])]
            found[name] = [f"role={role}" for role in operation["x-roles"]] + [
                word
                for one in parameters
                if one["in"] != "path"
                for word in fields(document, one["schema"], one["name"])
            ]
            found |= bodies(document, f"{name} takes", operation.get("requestBody", {}))
            for status, response in operation["responses"].items():
                if status.startswith("2"):
                    found |= bodies(document, f"{name} gives {status}", response)
    return found


def write(path, interface):
    lines = (
        " ".join([f"{heading} |", *sorted(set(words))]) for heading, words in interface.items()
    )
    path.write_text("".join(f"{line}\n" for line in lines))


def read(path):
    lines = (line.partition(" |") for line in path.read_text().splitlines())
    return {heading: words.split() for heading, _, words in lines}
