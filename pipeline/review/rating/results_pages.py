"""The organiser's pages. They name the systems, so their address holds a secret."""

import secrets

from flask import Blueprint, abort, request
from flask.typing import ResponseReturnValue

from pipeline.review.rating.context import open_files, page, venue
from pipeline.review.rating.results import results, to_csv

pages = Blueprint("results", __name__, url_prefix="/results/<token>")


@pages.before_request
def require_token() -> None:
    token = (request.view_args or {})["token"]
    if not secrets.compare_digest(token.encode(), venue().results_token.encode()):
        abort(404, "The address of the results changes with each start of `newsreel rate`.")


@pages.get("")
def show(token: str) -> ResponseReturnValue:
    ratings, _ = open_files()
    study = venue().study
    found = results(study, ratings.all(), request.args.getlist("without"))
    return page("results", study=study, results=found, token=token)


@pages.get("/ratings.csv")
def table(token: str) -> ResponseReturnValue:
    ratings, archive = open_files()
    content = to_csv(venue().study, ratings.all(), archive, request.args.getlist("without"))
    return content, {"Content-Type": "text/csv; charset=utf-8", "Content-Disposition": "attachment"}
