"""Connects to a Ray cluster, or starts a local one that talks to nobody."""

import logging
import os
import signal
import socket
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest.mock import patch
from urllib.parse import urlsplit

import ray

from extractors.hardware import usable_cores
from pipeline.errors import UserError

LOCAL = "local"
TESTED_RAY = "2.61.*"
CONNECT_TIMEOUT_S = 10
OBJECT_STORE_BYTES = 100 << 20  # Only paths and small records pass through it.

_QUIET: dict[str, Any] = {"logging_level": logging.ERROR, "log_to_driver": False}
_PRIVATE_SWITCHES = {
    # Even with no dashboard and usage statistics off, a head node starts an API server that asks
    # three cloud metadata services where it runs. Ray has no option against that.
    "ray._private.node.Node.start_api_server": lambda *_, **__: None,
    # Ray reads this from the environment once, when it is imported.
    "ray._private.ray_constants.ENABLE_RAY_CLUSTER": False,
}


@contextmanager
def ray_session(address: str | None) -> Iterator[None]:
    address = address or os.environ.get("RAY_ADDRESS") or LOCAL
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    sigterm_handler = signal.getsignal(signal.SIGTERM)
    try:
        if address == LOCAL:
            _start_local()
        else:
            _connect(address)
        if threading.current_thread() is threading.main_thread():  # Where Ray installs its own.
            signal.signal(signal.SIGTERM, sigterm_handler)
        yield
    finally:
        ray.shutdown()


@contextmanager
def on_loopback_only() -> Iterator[None]:
    """Ray nodes started in this block listen on 127.0.0.1 and contact no other host."""
    with ExitStack() as stack:
        for name, value in _PRIVATE_SWITCHES.items():
            try:
                stack.enter_context(patch(name, value))
            except (AttributeError, ImportError) as error:
                raise UserError(
                    f"Ray {ray.__version__} has no {name}, so a local Ray might contact other "
                    f"hosts. Install `ray=={TESTED_RAY}`, name a cluster of your own in "
                    "ray.address, or set runner=local."
                ) from error
        stack.enter_context(patch.dict(os.environ, RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0"))
        yield


def _start_local() -> None:
    with on_loopback_only():
        ray.init(
            LOCAL,
            num_cpus=usable_cores(),
            include_dashboard=False,
            object_store_memory=OBJECT_STORE_BYTES,
            **_QUIET,
        )


def _connect(address: str) -> None:
    try:
        if address != "auto":  # Ray itself would try a wrong address for many minutes.
            parts = urlsplit(address if "://" in address else f"//{address}")
            if not (parts.hostname and parts.port):
                raise ValueError("it is not host:port")
            socket.create_connection((parts.hostname, parts.port), CONNECT_TIMEOUT_S).close()
        ray.init(address, **_QUIET)
    except (OSError, ValueError, RuntimeError, ray.exceptions.RayError) as error:
        cause = str(error).strip().partition("\n")[0].rstrip(".")
        raise UserError(
            f"Cannot join the Ray cluster at {address}: {cause}. Check ray.address or RAY_ADDRESS, "
            "and run this on one of the cluster's nodes."
        ) from error
