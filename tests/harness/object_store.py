"""A real S3 store, MinIO, on loopback: over TLS, with a certificate authority of its own."""

import hashlib
import hmac
import http.client
import os
import secrets
import shutil
import ssl
import subprocess
import time
from contextlib import closing
from pathlib import Path
from urllib.parse import quote, urlsplit
from xml.etree import ElementTree

from harness.programs import ROOT, wait_for
from harness.project import Reply, free_port

REGION = "us-east-1"
MISSING = "there is no MinIO to test against: run `packaging/setup store`, or set LULL_MINIO"


def find_minio():
    """The program's path, or None."""
    places = [os.environ.get("LULL_MINIO"), ROOT / "build/minio/bin/minio", "minio"]
    return next(filter(None, (shutil.which(place) for place in places if place)), None)


def make_certificates(folder):
    def make(name, subject, *args):
        subprocess.run(
            ["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"]
            + ["-nodes", "-days", "30", "-subj", f"/CN={subject}"]
            + ["-keyout", name[0], "-out", name[1], *args],
            cwd=folder,
            check=True,
            capture_output=True,
        )

    folder.mkdir(parents=True)
    make(("authority.key", "authority.pem"), "Test authority")
    make(
        ("private.key", "public.crt"),
        "Test store",
        *("-CA", "authority.pem", "-CAkey", "authority.key"),
        *("-addext", "subjectAltName=IP:127.0.0.1", "-addext", "basicConstraints=CA:FALSE"),
    )


class ObjectStore:
    """It may be stopped and started again, and keeps its port and what it holds."""

    def __init__(self, folder):
        self.folder, self.port, self.process = Path(folder), free_port(), None
        self.endpoint = f"https://127.0.0.1:{self.port}"
        self.access_key, self.secret_key = "lull-tests", secrets.token_hex(20)
        self.authority = self.folder / "certs/authority.pem"
        make_certificates(self.folder / "certs")
        self.tls = ssl.create_default_context(cafile=self.authority)
        self.tls.verify_flags &= ~ssl.VERIFY_X509_STRICT

    def start(self):
        assert find_minio(), MISSING
        with open(self.folder / "minio.log", "ab") as log:
            self.process = subprocess.Popen(
                [find_minio(), "server", "--quiet", "--address", f"127.0.0.1:{self.port}"]
                + ["--certs-dir", self.folder / "certs", self.folder / "data"],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env={
                    "HOME": str(self.folder),
                    "MINIO_ROOT_USER": self.access_key,
                    "MINIO_ROOT_PASSWORD": self.secret_key,
                    "MINIO_UPDATE": "off",
                    "MINIO_CALLHOME_ENABLE": "off",
                    "MINIO_BROWSER": "off",
                },
            )
        wait_for(self._is_ready, "MinIO to start")
        return self

    def _is_ready(self):
        assert self.process.poll() is None, (self.folder / "minio.log").read_text()
        try:
            return self.call("GET", "/").status == 200
        except OSError:
            return False

    def stop(self):
        """At once, as a crash would."""
        if self.process:
            self.process.kill()
            self.process.wait()
        self.process = None

    def new_bucket(self):
        """Makes one, and gives the lines of server.conf that keep a project's files in it."""
        bucket = "lull-" + secrets.token_hex(6)
        assert self.call("PUT", f"/{bucket}").status == 200
        return {
            "store": "s3",
            "s3_endpoint": self.endpoint,
            "s3_bucket": bucket,
            "s3_access_key": self.access_key,
            "s3_secret_key": self.secret_key,
            "s3_authority": self.authority,
        }

    def keys(self, bucket):
        return self._list(bucket, {"list-type": "2"})

    def unfinished_uploads(self, bucket):
        return self._list(bucket, {"uploads": ""})

    def _list(self, bucket, query):
        reply = self.call("GET", f"/{bucket}", query=query)
        assert reply.status == 200, reply.body
        return [key.text for key in ElementTree.fromstring(reply.body).findall(".//{*}Key")]

    def follow(self, method, url, body=None, headers=None):
        """Calls a URL of this store as it stands, with no keys."""
        parts = urlsplit(url)
        assert parts.netloc == f"127.0.0.1:{self.port}", url
        connection = http.client.HTTPSConnection(parts.netloc, context=self.tls, timeout=60)
        with closing(connection):
            connection.request(method, f"{parts.path}?{parts.query}", body, headers or {})
            response = connection.getresponse()
            return Reply(response.status, response.headers, response.read())

    def call(self, method, path, body=b"", query=None):
        """As the store's owner."""
        now = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())
        scope = f"{now[:8]}/{REGION}/s3/aws4_request"
        pairs = sorted((query or {}).items())
        query = "&".join(f"{name}={quote(value, safe='')}" for name, value in pairs)
        digest = hashlib.sha256(body).hexdigest()
        headers = {
            "host": f"127.0.0.1:{self.port}",
            "x-amz-content-sha256": digest,
            "x-amz-date": now,
        }
        lines = [f"{name}:{value}" for name, value in headers.items()]
        request = "\n".join([method, path, query, *lines, "", ";".join(headers), digest])
        signed = f"AWS4-HMAC-SHA256\n{now}\n{scope}\n{hashlib.sha256(request.encode()).hexdigest()}"
        key = f"AWS4{self.secret_key}".encode()
        for part in [*scope.split("/"), signed]:
            key = hmac.digest(key, part.encode(), "sha256")
        headers["authorization"] = (
            f"AWS4-HMAC-SHA256 Credential={self.access_key}/{scope}, "
            f"SignedHeaders={';'.join(headers)}, Signature={key.hex()}"
        )
        return self.follow(method, f"{self.endpoint}{path}?{query}", body, headers)
