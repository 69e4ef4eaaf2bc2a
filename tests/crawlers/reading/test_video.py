import json
from html import escape
from urllib.parse import quote

import pytest

from crawlers import read_article

TITLE = "Town opens its new bridge"
OWN = "https://cdn.example/v/own.mp4"
OTHER = "https://cdn.example/v/other.mp4"
TEXT = "<p>The mayor cut the ribbon at noon, while a brass band played on the bank.</p>" * 3


def read(head="", inside="", after=""):
    page = (
        f"<html><head>{head}</head><body><article><h1>{TITLE}</h1>{inside}{TEXT}</article>"
        f"{after}</body></html>"
    )
    return read_article(page.encode(), "https://news.example/town/bridge")


def script(value, attributes='type="application/json"'):
    return f"<script {attributes}>{json.dumps(value)}</script>"


def video_object(**properties):
    return script({"@type": "VideoObject", **properties}, 'type="application/ld+json"')


def player(settings):
    return f'<div data-setup="{escape(json.dumps(settings))}"></div>'


ARC_STORY = {
    "headlines": {"basic": TITLE},
    "promo_items": {"lead_art": {"type": "video", "streams": [{"url": OWN}]}},
}
NUXT_TABLE = [{"data": 1}, {"title": 2, "video": 3}, TITLE, {"src": 4}, OWN]
NEXT_CHUNK = "5:" + json.dumps(["$", "div", None, {"title": TITLE, "video": {"url": OWN}}])
JW_SETUP = f"<script>jwplayer('clip-1').setup({{image: 'a.jpg', file: '{OWN}'}})</script>"

OWN_VIDEOS = {
    "element": {"inside": f"<video src={OWN}></video>"},
    "lazy source": {"inside": f"<video src=blob:x><source data-src={OWN}></video>"},
    "amp": {"inside": f"<amp-video src={OWN}></amp-video>"},
    "just below": {"after": f"<video src={OWN}></video>"},
    "json-ld": {"head": video_object(contentUrl=OWN)},
    "json-ld embed": {"head": video_object(embedUrl=OWN)},
    "sloppy json-ld": {
        "head": '<script type="application/ld+json">//<![CDATA[\n{"@graph": [{"name": "a\nb",'
        f'"@type": ["VideoObject"], "contentUrl": "{OWN}",}}]}};//]]></script>'
    },
    "quoted json-ld": {
        "head": '<script type="application/ld+json">'
        + escape(json.dumps({"@type": "VideoObject", "contentUrl": OWN}))
        + "</script>"
    },
    "open graph": {"head": f"<meta property=og:video content={OWN}>"},
    "a tag of the publisher's": {"head": f"<meta name=videoUrl content={OWN}>"},
    "twitter": {"head": f"<meta name=twitter:player:stream content={OWN}>"},
    "microdata": {
        "inside": "<div itemscope itemtype=https://schema.org/VideoObject>"
        f"<link itemprop=contentURL href={OWN}></div>"
    },
    "attribute": {"inside": f"<div data-video-src={OWN}></div>"},
    "video.js": {"inside": player({"ads": {"src": OTHER}, "sources": [{"src": OWN}]})},
    "own frame": {
        "inside": "<iframe src=/p?file=https%3A%2F%2Fcdn.example%2Fv%2Fown.mp4></iframe>"
    },
    "jw player": {"inside": JW_SETUP},
    "jw player set up later": {"inside": "<div id=clip-1></div>", "after": "<p>Bye</p>" + JW_SETUP},
    "next.js": {
        "after": script({"latest": [{"video": OTHER}], "page": {"title": TITLE, "video": OWN}})
    },
    "next.js stream": {
        "head": f"<script>self.__next_f.push({json.dumps([1, NEXT_CHUNK])})</script>"
    },
    "nuxt": {"after": script(NUXT_TABLE, 'type="application/json" id="__NUXT_DATA__"')},
    "arc": {"head": f"<script>Fusion.globalContent={json.dumps(ARC_STORY)};go()</script>"},
    "parsed string": {
        "head": f"<script>state = JSON.parse({json.dumps(json.dumps(ARC_STORY))})</script>"
    },
    "state by id": {
        "inside": "<div data-video-id=7731></div>",
        "after": script(
            [{"id": 7730, "duration": 1, "mp4": OTHER}, {"id": 7731, "duration": 1, "mp4": OWN}]
        ),
    },
    "link as a player": {"inside": f"<a class=flowplayer href={OWN}></a>"},
    "web component": {"inside": f"<media-player><source src={OWN}></media-player>"},
    "encoded settings": {"inside": f"<div data-config={quote(json.dumps({'file': OWN}))}></div>"},
    "player that shows adverts": {"inside": f"<p class=ads-enabled><video src={OWN}></video></p>"},
    "untyped json-ld": {
        "head": script(
            {"@type": "Article", "video": {"contentUrl": OWN}}, "type=application/ld+json"
        )
    },
    "link relation": {"head": f"<link rel=video_src href={OWN}>"},
    "state as code": {
        "head": f"<script>go({{related: [{{a: 1}}, {{url: `{OTHER}`}}],"
        f"page: {{title: '{TITLE}', video: {{url: `{OWN}`}}}}}})</script>"
    },
    "after thousands of teasers": {
        "after": script({"latest": [OTHER] * 3000, "page": {"title": TITLE, "video": OWN}})
    },
    "after an advert": {
        "inside": f"<div class=ad><video src={OTHER}></video></div><video src={OWN}></video>"
    },
}

NOT_OWN_VIDEOS = {
    "sidebar": {"after": f"<aside><video src={OTHER}></video></aside>"},
    "related": {"inside": f"<div class=related-videos><video src={OTHER}></video></div>"},
    "under another heading": {
        "after": f"<div><h2>Watch next</h2><video src={OTHER}></video></div>"
    },
    "next story": {"after": f"<article><h1>Tunnel late</h1><video src={OTHER}></video></article>"},
    "linked teaser": {"inside": f"<a href=/tunnel><video src={OTHER}></video></a>"},
    "decoration": {"inside": f"<video autoplay muted loop src={OTHER}></video>"},
    "link": {"inside": f"<p>See <a href={OTHER}>their film</a> of it.</p>"},
    "audio": {"inside": f"<audio><source src={OTHER}></audio>"},
    "advert": {"inside": "<video src=/ads/soap.mp4></video>"},
    "live address": {"inside": "<video src=https://cdn.example/live/index.m3u8></video>"},
    "live setting": {"inside": player({"isLive": True, "src": OTHER})},
    "live broadcast": {
        "head": video_object(contentUrl=OTHER, publication={"isLiveBroadcast": True}),
        "inside": f"<video src={OTHER}></video>",
    },
    "third party": {"head": video_object(contentUrl="https://www.youtube.com/v/abc")},
    "player page": {"head": video_object(contentUrl="https://news.example/embed/17")},
    "open graph player": {"head": "<meta property=og:video content=https://news.example/v/17>"},
    "described sidebar": {
        "head": video_object(name="Tunnel is late", contentUrl=OTHER),
        "after": f"<aside><video src={OTHER}></video></aside>",
    },
    "json-ld list": {
        "head": script(
            {"itemListElement": [{"@type": "VideoObject", "contentUrl": OTHER}]},
            'type="application/ld+json"',
        )
    },
    "teaser in the state": {"after": script({"title": TITLE, "related": [{"video": OTHER}]})},
    "clip of the day": {
        "inside": player({"title": "Seven kitchen gadgets every student needs", "file": OTHER})
    },
    "advert in code": {"inside": f"<script>play({{advertising: {{file: '{OTHER}'}}}})</script>"},
    "read aloud": {"after": script({"title": TITLE, "tts": {"url": OTHER}})},
    "template": {"inside": "<script>var u = 'https://cdn.example/{id}.mp4'</script>"},
    "local file": {"head": "<meta property=og:video content=file:///videos/a.mp4>"},
    "broken address": {"inside": "<video src='http://[broken/a.mp4'></video>"},
}


@pytest.mark.parametrize("kind", OWN_VIDEOS)
def test_the_own_video_is_found(kind):
    assert read(**OWN_VIDEOS[kind]).video_url == OWN


@pytest.mark.parametrize("kind", NOT_OWN_VIDEOS)
def test_other_videos_are_left(kind):
    assert read(**NOT_OWN_VIDEOS[kind]).video_url is None


@pytest.mark.parametrize(
    ("sources", "expected"),
    [
        (["a_1080p.mp4", "a_720p.mp4", "a_360p.mp4"], "a_720p.mp4"),
        (["a_2160p.mp4", "a_480p.mp4", "a_1920x1080.mp4"], "a_1920x1080.mp4"),
        (["a_240p.mp4", "a_480p.mp4"], "a_480p.mp4"),
        (["a_480p.mp4", "master.m3u8"], "master.m3u8"),
        (["a.mp4 size=1080", "b.mp4 size=720"], "b.mp4"),
        (["a.mpd", "stream?id=7"], "stream?id=7"),
    ],
)
def test_the_smallest_rendition_that_gives_720p_is_taken(sources, expected):
    markup = "".join(f"<source src={source}>" for source in sources)
    url = read(inside=f"<video>{markup}</video>").video_url
    assert url == f"https://news.example/town/{expected}"


def test_the_player_improves_on_the_rendition_in_the_metadata():
    sources = [{"src": OTHER, "height": 270}, {"src": OWN, "height": 720}]
    article = read(video_object(contentUrl=OTHER, duration="PT9S"), player({"sources": sources}))
    assert (article.video_url, article.video_duration_s) == (OWN, 9)


@pytest.mark.parametrize(
    ("duration", "expected"),
    [
        ("PT1H2M3.5S", 3723.5),
        ("P0DT0H5M", 300),
        ("5:01", 301),
        (90, 90),
        ("PT0S", None),
        ("?", None),
    ],
)
def test_duration(duration, expected):
    assert read(video_object(contentUrl=OWN, duration=duration)).video_duration_s == expected
