"""Keeps other sites' pages, open in a rater's browser, from reading or posting to the server."""

import ipaddress
from collections.abc import Collection
from urllib.parse import urlsplit

from flask import Flask, Response, abort, request

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; img-src 'self' data:; style-src 'self' 'unsafe-inline'; "
        "base-uri 'none'; form-action 'self'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",  # A removed article must not live on in a browser's cache.
}


def guard(app: Flask, host_names: Collection[str]) -> None:
    """Answer only the server's own pages, under an IP address or one of these names."""

    @app.before_request
    def refuse_other_origins() -> None:
        # Any other name may be another site's, whose DNS now points here.
        name = urlsplit(f"//{request.host}").hostname or ""
        if not (name in host_names or _is_address(name)):
            abort(403, "The server does not go by this name. Use the address that it printed.")
        own = f"{request.scheme}://{request.host}"
        site = request.headers.get("Sec-Fetch-Site", "none")
        if request.headers.get("Origin", own) != own or site not in ("none", "same-origin"):
            abort(403, "Requests from other sites are refused. Paste the address into a new tab.")

    @app.after_request
    def add_headers(response: Response) -> Response:
        response.headers.update(_HEADERS)
        return response


def _is_address(name: str) -> bool:
    try:
        ipaddress.ip_address(name)
    except ValueError:
        return False
    return True
