"""A real S3 server on loopback: SeaweedFS, with its telemetry off."""

import json
import os
import socket
import subprocess
from contextlib import ExitStack, contextmanager

from tests.support.waiting import wait_until

HOST = "127.0.0.1"
KEY, SECRET = "test-key", "test-secret"
SERVERS = ("master", "volume", "filer", "s3")


def free_ports(count):
    with ExitStack() as stack:
        servers = [stack.enter_context(socket.create_server((HOST, 0))) for _ in range(count)]
        return [server.getsockname()[1] for server in servers]


@contextmanager
def seaweed(weed, folder):
    """Yield the environment in which a client reaches this server and no other host."""
    identity = {
        "name": "test",
        "credentials": [{"accessKey": KEY, "secretKey": SECRET}],
        "actions": ["Admin", "Read", "Write", "List"],
    }
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    names = [f"{server}.{port}" for server in SERVERS for port in ("port", "port.grpc")]
    ports = dict(zip(names, free_ports(len(names)), strict=True))
    command = [
        *(weed, "server", "-s3", "-dir=.", f"-ip={HOST}", f"-ip.bind={HOST}"),
        *("-master.telemetry=false", "-s3.config=s3.json", "-s3.port.iceberg=0"),
        *("-master.volumeSizeLimitMB=16", "-volume.max=64", "-volume.minFreeSpace=0"),
        *("-filer.localSocket=filer.sock", "-s3.localSocket=s3.sock"),
        *(f"-{name}={port}" for name, port in ports.items()),
    ]
    with (
        (folder / "log").open("w") as log,
        subprocess.Popen(command, cwd=folder, stdout=log, stderr=log) as server,
    ):
        try:
            wait_until(lambda: _listens(ports["s3.port"]), server)
            yield {
                "AWS_ENDPOINT_URL": f"http://{HOST}:{ports['s3.port']}",
                "AWS_ACCESS_KEY_ID": KEY,
                "AWS_SECRET_ACCESS_KEY": SECRET,
                "AWS_DEFAULT_REGION": "us-east-1",
                "AWS_EC2_METADATA_DISABLED": "true",
                "AWS_CONFIG_FILE": os.devnull,
                "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
                "NO_PROXY": HOST,
            }
        finally:
            server.kill()


def _listens(port):
    with socket.socket() as client:
        return client.connect_ex((HOST, port)) == 0
