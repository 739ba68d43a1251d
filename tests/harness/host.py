"""A host that speaks the protocol by script, from docs/protocol.md, so that it can misbehave."""

import base64
import hashlib
import json
import platform
import struct

PACKING = {"u8": "B", "u32": "I", "u64": "Q", "i32": "i", "f32": "f", "f64": "d"}


def sha256(content):
    return hashlib.sha256(content).hexdigest()


def collatz_record(best, delay, total, padding=b"\0\0\0\0"):
    return {"record": struct.pack("<QI4sQ", best, delay, padding, total)}


class Host:
    def __init__(self, project, token=None, source="127.0.0.1", joining=None, **device):
        self.project, self.source = project, source
        self.welcome = project.call("POST", "/agent/join", joining or {}, token=token).json()
        self.device = {
            "id": "cpu",
            "kind": "cpu",
            "model": "scripted",
            "memory": 1 << 32,
            "machine": platform.machine(),
            **device,
        }
        self.number, self.held, self.generation, self.manifests = 0, [], 0, {}

    def call(self, method, path, body=None, **options):
        return self.project.call(
            method, path, body, token=self.welcome["token"], source=self.source, **options
        )

    def sync(self, want=0, reports=(), **changes):
        self.number += 1
        reported = [report["task"] for report in reports]
        self.held = [task for task in self.held if task not in reported]
        reply = self.call(
            "POST",
            "/agent/sync",
            {
                "number": self.number,
                "bundle_formats": [1],
                "reports": reports,
                "held": self.held,
                "devices": [{**self.device, "want_seconds": 3600, "want_tasks": want}],
                **changes,
            },
        )
        assert reply.status == 200, reply.body
        reply = reply.json()
        self.held += [task["task"] for task in reply["tasks"]]
        self.generation = reply["generation"]
        for task in reply["tasks"]:
            if task["bundle"] not in self.manifests:
                path = f"/bundles/{task['bundle']}/manifest.json"
                self.manifests[task["bundle"]] = json.loads(self.project.call("GET", path).body)
        return reply

    def lease(self):
        tasks = self.sync(want=1)["tasks"]
        return tasks[0] if tasks else None

    def digest(self, task):
        app = self.manifests[task["bundle"]]["app"]
        content = bytes.fromhex(task["bundle"])
        for name, param in app["params"].items():
            content += struct.pack("<" + PACKING[param["type"]], task["params"][name])
        for name, buffer in app["buffers"].items():
            if buffer.get("role") == "input":
                content += bytes.fromhex(task["inputs"][name]["sha256"])
        return sha256(content)

    def report(self, task, outputs):
        def encode(content):
            if len(content) <= 4096:
                return {"data": base64.b64encode(content).decode()}
            return {"size": len(content), "sha256": sha256(content)}

        return {
            "task": task["task"],
            "outcome": "done",
            "digest": self.digest(task),
            "run_ms": 1,
            "outputs": {name: encode(content) for name, content in outputs.items()},
        }

    def send(self, report):
        return self.sync(reports=[report])["answers"][0]["answer"]

    def output_path(self, task, name, content):
        return f"/agent/tasks/{task['task']}/outputs/{name}/{sha256(content)}"

    def finish(self, task, outputs):
        for name, content in outputs.items():
            if len(content) > 4096:
                assert (
                    self.call("PUT", self.output_path(task, name, content), content).status == 200
                )
        return self.send(self.report(task, outputs))
