"""Uploads to a loopback server that, like older Ceph, refuses botocore's CRC32 checksum."""

import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from shards import s3

pytestmark = pytest.mark.slow


class OldServerHandler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_PUT(self):
        content = self.rfile.read(int(self.headers["Content-Length"]))
        has_checksum = any("checksum" in name.lower() for name in self.headers)
        if not has_checksum:
            self.server.objects[self.path] = content
        self.send_response(400 if has_checksum else 200)
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def objects(monkeypatch, tmp_path):
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    with ThreadingHTTPServer(("127.0.0.1", 0), OldServerHandler) as server:
        server.objects = {}
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("AWS_ACCESS_KEY_ID", "test")
        monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "test")
        monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "config"))
        s3._file_system.cache_clear()
        yield server.objects
        s3._file_system.cache_clear()
        server.shutdown()


def upload_object():
    with s3.reaching("s3://bucket/key") as file_system:
        file_system.pipe_file("s3://bucket/key", b"content")


def test_upload_has_no_checksum_by_default(objects):
    upload_object()
    assert objects == {"/bucket/key": b"content"}


@pytest.mark.parametrize("source", ["variable", "file"])
def test_users_checksum_setting_applies(objects, monkeypatch, tmp_path, source):
    if source == "variable":
        monkeypatch.setenv("AWS_REQUEST_CHECKSUM_CALCULATION", "when_supported")
    else:
        (tmp_path / "config").write_text("[default]\nrequest_checksum_calculation=when_supported")
    with pytest.raises(s3.StorageError, match="Bad Request"):
        upload_object()
    assert objects == {}
