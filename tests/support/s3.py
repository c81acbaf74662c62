"""An S3 server on loopback: MinIO where it is installed, and moto's otherwise."""

import os
import shutil
import sys
import uuid
from contextlib import contextmanager, suppress
from http.client import HTTPConnection

import s3fs

from support.processes import free_port, running, wait_until

SECRET = "not-a-real-secret"


class Server:
    def __init__(self, port, user, is_minio):
        self.port = port
        self.is_minio = is_minio
        self.endpoint = f"http://127.0.0.1:{port}"
        self.environment = {
            "AWS_ACCESS_KEY_ID": user,
            "AWS_SECRET_ACCESS_KEY": SECRET,
            "AWS_ENDPOINT_URL": self.endpoint,
            "AWS_DEFAULT_REGION": "us-east-1",
        }
        self.options = {"key": user, "secret": SECRET, "endpoint_url": self.endpoint}
        self.files = s3fs.S3FileSystem(use_listings_cache=False, **self.options)

    def new_bucket(self):
        name = f"b{uuid.uuid4().hex[:12]}"
        self.files.call_s3("create_bucket", Bucket=name)
        return f"s3://{name}"

    def is_up(self):
        with suppress(OSError):
            connection = HTTPConnection("127.0.0.1", self.port, timeout=5)
            connection.request("GET", "/minio/health/cluster" if self.is_minio else "/")
            return connection.getresponse().status == 200


@contextmanager
def s3_server(folder, user="skytile-test"):
    port, minio = free_port(), shutil.which("minio")
    command = [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", str(port)]
    if minio:
        command = [minio, "server", "--address", f"127.0.0.1:{port}", str(folder / "buckets")]
    settings = {"MINIO_ROOT_USER": user, "MINIO_ROOT_PASSWORD": SECRET, "MINIO_BROWSER": "off"}
    with running(command, folder / "s3.log", env=os.environ | settings):
        server = Server(port, user, bool(minio))
        wait_until(server.is_up, "the S3 server")
        yield server
