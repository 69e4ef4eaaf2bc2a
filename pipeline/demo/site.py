"""A small English news site, written to a folder and served on loopback."""

import threading
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2

from pipeline.demo import footage

FIRST_DAY = datetime(2025, 3, 3, 8, tzinfo=UTC)
GERMAN = (
    "Die Stadt will im kommenden Jahr mehr Bäume an den großen Straßen pflanzen, weil die Sommer "
    "immer heißer werden und viele Menschen unter der Hitze leiden. Die Kosten dafür sollen zur "
    "Hälfte vom Land getragen werden, den Rest zahlt die Gemeinde aus ihrem eigenen Haushalt. "
    "Anwohner können sich noch bis zum Herbst melden, wenn sie einen Baum gießen möchten."
)


@dataclass(frozen=True, slots=True)
class Story:
    title: str
    abstract: str
    body: str
    published: str | None


def write_site(folder: Path, footage_dir: Path | None) -> None:
    """Eight articles that pass, and one that breaks each rule. Paths are flat, in `folder`."""
    stories = _stories()
    pages = {f"story-{number}": story for number, story in enumerate(stories, 1)}
    own = footage.excerpts(footage_dir) if footage_dir else iter(())
    for number, name in enumerate(pages):
        video = folder / f"{name}.mp4"
        if excerpt := next(own, None):
            footage.cut_excerpt(*excerpt, video)
        else:
            footage.draw_video(number, video)
        second = number % (footage.MIN_EXCERPT_S if excerpt else footage.VIDEO_S)
        footage.cut_cover(video, second, video.with_suffix(".jpg"))

    # What breaks a text rule needs no media, because none is asked for.
    pages |= _rule_breakers(stories)
    footage.draw_blank(301, folder / "long-video.mp4")
    footage.cut_cover(folder / "long-video.mp4", 0, folder / "long-video.jpg")

    template = jinja2.Template(_resource("page.html"), autoescape=True)
    for name, story in pages.items():
        page = template.render(name=name, story=story)
        (folder / f"{name}.html").write_text(page, encoding="utf-8")
    links = "".join(f'<li><a href="/{name}.html">{name}</a></li>' for name in pages)
    home = f'<!doctype html><html lang="en"><title>Sample Gazette</title><ul>{links}</ul></html>'
    (folder / "index.html").write_text(home)
    (folder / "robots.txt").write_text("User-agent: *\nAllow: /\n")


@contextmanager
def serving(folder: Path, port: int) -> Iterator[int]:
    """Yield the port, which is a free one if `port` is 0."""
    with ThreadingHTTPServer(
        ("127.0.0.1", port), partial(_Handler, directory=str(folder))
    ) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server.server_port
        finally:
            server.shutdown()


class _Handler(SimpleHTTPRequestHandler):
    def log_message(self, format: str, *args: Any) -> None:
        pass


def _stories() -> list[Story]:
    return [
        Story(**fields, published=(FIRST_DAY + timedelta(days=9 * number)).isoformat())
        for number, fields in enumerate(tomllib.loads(_resource("stories.toml"))["story"])
    ]


def _rule_breakers(stories: list[Story]) -> dict[str, Story]:
    minutes = (
        f"Item {n} of the agenda was read out, discussed at length and then put to a vote."
        for n in range(1, 121)
    )
    return {
        "short-body": replace(
            stories[0], title="Harbour work in brief", body=stories[0].body.splitlines()[0]
        ),
        "long-body": replace(stories[1], title="Council minutes in full", body="\n".join(minutes)),
        "short-abstract": replace(
            stories[2], title="A good year for apples", abstract="The crop is very large."
        ),
        "long-abstract": replace(
            stories[3], title="The week at a glance", abstract=" ".join(s.abstract for s in stories)
        ),
        "short-title": replace(stories[4], title="Turbines"),
        "german": replace(stories[5], title="Mehr Bäume für die Stadt", body=GERMAN),
        "undated": replace(stories[6], title="From the archive", published=None),
        "long-video": replace(stories[7], title="The balloon flight in full"),
    }


def _resource(name: str) -> str:
    return files(__package__).joinpath(name).read_text(encoding="utf-8")
