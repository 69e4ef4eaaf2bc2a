"""Pages of any size, each large in its own way. All have an article with a video."""

import json
import random
from collections.abc import Callable, Iterator
from itertools import count
from string import ascii_lowercase

URL = "https://news.example/town/bridge"
TITLE = "Town opens its new bridge"
VIDEO_URL = "https://cdn.example/bridge.mp4"

_PAGE = f"""<!doctype html><html lang=en><head><meta charset=utf-8><title>{TITLE} | Gazette</title>
<meta property="og:image" content="/bridge.jpg"></head><body><nav><a href="/">Gazette</a></nav>
<article><h1>{TITLE}</h1><p class="lead">After three years the two banks are joined again.</p>
<time datetime="2024-03-05T10:00:00Z">Tuesday</time>{{player}}
<div class="article-body">{{text}}</div></article>{{rest}}</body></html>"""
_PLAYER = f'<video controls src="{VIDEO_URL}"></video>'
_SHORT_TEXT_BYTES = 5000


def long_article(size_bytes: int) -> bytes:
    return _PAGE.format(player=_PLAYER, text=_fill(_paragraph, size_bytes), rest="").encode()


def many_teasers(size_bytes: int) -> bytes:
    rest = f"<section>{_fill(_teaser, size_bytes)}</section>"
    text = _fill(_paragraph, _SHORT_TEXT_BYTES)
    return _PAGE.format(player=_PLAYER, text=text, rest=rest).encode()


def large_state(size_bytes: int) -> bytes:
    """Only the state names the video, after the records of other stories and their videos."""
    own = json.dumps({"title": TITLE, "video": {"url": VIDEO_URL}})
    state = f'{{"latest":[{_fill(_record, size_bytes)}null],"page":{own}}}'
    rest = f'<script id="__NEXT_DATA__" type="application/json">{state}</script>'
    return _PAGE.format(player="", text=_fill(_paragraph, _SHORT_TEXT_BYTES), rest=rest).encode()


def _fill(piece: Callable[[int, Iterator[str]], str], size_bytes: int) -> str:
    pieces, sentences = [], _sentences()
    while size_bytes > 0:
        pieces.append(piece(len(pieces), sentences))
        size_bytes -= len(pieces[-1])
    return "".join(pieces)


def _sentences() -> Iterator[str]:
    dice = random.Random(0)
    words = ["".join(dice.choices(ascii_lowercase, k=dice.randint(2, 9))) for _ in range(5000)]
    return (f"{' '.join(dice.choices(words, k=12)).capitalize()}." for _ in count())


def _paragraph(number: int, sentences: Iterator[str]) -> str:
    first, second, third = (next(sentences) for _ in range(3))
    return f'<p>{first} <em>{second}</em> See <a href="/topic/{number}">more</a>. {third}</p>\n'


def _teaser(number: int, sentences: Iterator[str]) -> str:
    return (
        f'<div class="card card-{number}"><a href="/story/{number}"><img src="/{number}.jpg"></a>'
        f'<h3><a href="/story/{number}">{next(sentences)}</a></h3><p>{next(sentences)}</p></div>\n'
    )


def _record(number: int, sentences: Iterator[str]) -> str:
    record = {"id": number, "title": next(sentences), "summary": next(sentences)}
    pictures = [{"url": f"/{number}-{width}.jpg", "width": width} for width in (320, 1280)]
    video = {"url": f"https://cdn.example/{number}.mp4"} if number % 5 == 0 else None
    return json.dumps(record | {"pictures": pictures, "video": video}) + ","
