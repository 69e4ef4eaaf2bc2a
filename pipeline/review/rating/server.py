"""The web server of a study."""

import socket

from flask import Flask
from flask.typing import ResponseReturnValue
from werkzeug.exceptions import HTTPException
from werkzeug.serving import BaseWSGIServer, WSGIRequestHandler, make_server

from pipeline.errors import UserError
from pipeline.review.rating import rater_pages, results_pages
from pipeline.review.rating.context import Venue, close_files, page
from pipeline.review.rating.guard import guard

MAX_REQUEST_BYTES = 4096


class _QuietHandler(WSGIRequestHandler):
    def log_request(self, code: int | str = "-", size: int | str = "-") -> None:
        """A line for each picture would bury the addresses that the command printed."""


def listen(venue: Venue, host: str, port: int) -> BaseWSGIServer:
    """A server that is bound, and answers once its `serve_forever` is called."""
    app = Flask("pipeline.review")
    app.config.update(VENUE=venue, MAX_CONTENT_LENGTH=MAX_REQUEST_BYTES)
    guard(app, {"localhost", host.lower(), socket.gethostname().lower()})
    app.register_blueprint(rater_pages.pages)
    app.register_blueprint(results_pages.pages)
    app.register_error_handler(HTTPException, _explain)
    app.teardown_request(close_files)
    # Bound here, because Werkzeug would print its own advice and exit.
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        raise UserError(
            f"Cannot listen on {host}, port {port}: {error.strerror}. Set --port or --host."
        ) from error
    with listener:
        port = listener.getsockname()[1]
        return make_server(
            host, port, app, threaded=True, request_handler=_QuietHandler, fd=listener.fileno()
        )


def _explain(error: HTTPException) -> ResponseReturnValue:
    return page("error", error=error), error.code or 500
