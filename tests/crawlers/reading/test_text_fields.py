import json

import pytest

from crawlers import Article, read_article

URL = "http://127.0.0.1:8000/news/bridge.html"
TITLE = "Town opens its new bridge"
LEAD = "After three years of work the two banks are joined again, and the ferry retires."
FIRST = "The mayor cut the ribbon at noon, while a brass band played on the eastern bank."
SECOND = "Engineers expect twelve thousand cars a day to use the crossing."
LAST = "It rained."
PARAGRAPHS = f"<p>{FIRST}</p><p>{SECOND}</p><p>{LAST}</p>"
BODY = f"{FIRST}\n\n{SECOND}\n\n{LAST}"
H1 = f"<h1>{TITLE}</h1>"


def read(markup, url=URL):
    return read_article(markup.encode(), url)


def meta(name, content):
    return f'<meta property="{name}" content="{content}">'


def linked_data(**properties):
    article = json.dumps({"@type": "NewsArticle", **properties})
    return f'<script type="application/ld+json">{article}</script>'


@pytest.mark.parametrize(
    "frame",
    [
        "{}",
        "<!doctype html><title>Gazette</title><article>{}</article>",
        "<header>Gazette, 4 January 2021</header><nav><a href=/>Home</a></nav>{}<p>© 2021</p>",
        "<h1><a href=/>The Daily Paper</a></h1><main>{}</main><footer>Write to us.</footer>",
        "<div class='has-sidebar ad-frame'>{}</div><aside><p>Another story is here.</p></aside>",
        "<table><tr><td>{}</td></tr></table>",
        "<html><body></body></html>{}",
    ],
)
def test_a_plain_page_reads_exactly(frame):
    story = (
        f'{H1}<p class="lead">{LEAD}</p><time datetime="2024-03-05T10:00:00+01:00">Tuesday</time>'
        f'<video src="../media/a.mp4" poster="a.jpg">No video for you.</video>{PARAGRAPHS}'
    )
    assert read(frame.format(story)) == Article(
        title=TITLE,
        abstract=LEAD,
        body=BODY,
        published="2024-03-05T10:00:00+01:00",
        cover_url="http://127.0.0.1:8000/news/a.jpg",
        video_url="http://127.0.0.1:8000/media/a.mp4",
    )


@pytest.mark.parametrize("count", [1, 49, 50, 2000, 2001])
@pytest.mark.parametrize("per_paragraph", [7, 5000])
def test_the_body_has_exactly_its_words(count, per_paragraph):
    sizes = [min(per_paragraph, count - start) for start in range(0, count, per_paragraph)]
    paragraphs = "".join(f"<p>{'slovo ' * size}</p>" for size in sizes)
    article = read(f"{meta('og:description', LEAD)}<article>{H1}{paragraphs}</article>")
    assert (article.abstract, len(article.body.split())) == (LEAD, count)


@pytest.mark.parametrize(
    "intruder",
    [
        "<div class='ad-slot'><p>Buy a mattress today and sleep like never before.</p></div>",
        "<figure><img src=a.jpg><figcaption>The bridge from the air.</figcaption></figure>",
        "<p>More: <a href=/other>Ferry captain looks back on forty years</a></p>",
        "<div class=relatedStories><p>The tunnel, meanwhile, is late and over budget.</p></div>",
        "<p hidden>Thank you for subscribing to our letter.</p>",
        "<p>Published 5 March 2024 by Ann Lee</p>",
        "<script>var text = 'Not for reading.'</script>",
        f"<p>{TITLE.upper()}</p>",
        f"<p><b>{LEAD}</b></p>",
    ],
)
def test_the_body_goes_round_what_is_not_its_text(intruder):
    text = f"<p>{FIRST}</p>{intruder}<p>{SECOND}</p><p>{LAST}</p>"
    assert read(f"<article>{H1}<p class=perex>{LEAD}</p>{text}</article>").body == BODY


@pytest.mark.parametrize(
    "text",
    [
        f"<div>{FIRST}<br><br>{SECOND}<br>{LAST}</div>",
        f"{FIRST}<br>{SECOND}<br>{LAST}",
        "".join(f"<div class=x><p>{text}</p></div>" for text in (FIRST, SECOND, LAST)),
        f"<div class=t><p>{FIRST}</p></div><hr><div class=t><p>{SECOND}</p><p>{LAST}</p></div>",
        f"<p>{FIRST}</p><ul><li>{SECOND}</li></ul><p>It <i>rain</i>\xaded.</p>",
        f"<p>{FIRST}</p><table><tr class=player><td>{SECOND}</td></tr></table><p>{LAST}</p>",
        linked_data(articleBody=BODY),
    ],
)
def test_paragraphs_are_found_in_any_markup(text):
    assert read(f"<article>{H1}{text}</article>").body == BODY


def test_first_paragraphs_in_wrappers_of_their_own_are_kept():
    first = f"<div class=one><p>{FIRST}</p></div><div class=two><p>{SECOND}</p></div>"
    rest = "".join(f"<p>{number}. {'Slovo ' * 40}.</p>" for number in range(20))
    html = f"{H1}<p class=lead>{LEAD}</p><div>{first}<div class=rest>{rest}</div></div>"
    assert read(html).body.startswith(f"{FIRST}\n\n{SECOND}")


@pytest.mark.parametrize(
    ("paragraph", "kept"),
    [
        (f"{LEAD} Nobody will miss it.", "Nobody will miss it."),
        (f"{TITLE}: “At last,” they say.", "“At last,” they say."),
        (f"It is true. {LEAD}", "It is true."),
        (f"Today the {TITLE.lower()} to cars.", f"Today the {TITLE.lower()} to cars."),
    ],
)
def test_repeats_are_cut_from_a_paragraph_but_a_sentence_stays_whole(paragraph, kept):
    article = read(f"{H1}<p class=lead>{LEAD}</p>{PARAGRAPHS}<p>{paragraph}</p>")
    assert article.body == f"{BODY}\n\n{kept}"


@pytest.mark.parametrize(
    "page",
    [
        f"<title>{TITLE} | Gazette</title>{PARAGRAPHS}",
        f"{meta('og:site_name', 'Gazette')}<title>{TITLE} - Gazette - Local</title>",
        f"{meta('og:title', 'Bridge open: all you need to know')}{H1}",
        f"{meta('og:title', TITLE)}<h1>Most read this week</h1>{H1}",
        f"{meta('og:title', TITLE)}<h1>Local</h1><h2>{TITLE}</h2>",
        f"{meta('og:title', TITLE)}<h1><span>Traffic</span> <span>{TITLE}</span></h1>",
        f"{meta('og:title', TITLE)}<h1><span>Town opens</span><span>its new bridge</span></h1>",
        f"{meta('og:title', TITLE)}<title>Roads: {TITLE}</title><h1><b>Roads</b>: <b>{TITLE}</b>",
        f"<header><h1>Gazette</h1></header>{H1}",
        "<h1>Town opens<br>its new&nbsp;bridge</h1>",
        linked_data(headline=TITLE),
    ],
)
def test_title(page):
    assert read(page).title == TITLE


@pytest.mark.parametrize(
    "opening",
    [
        f"{meta('og:description', LEAD)}{H1}",
        f"{meta('og:description', 'Read about the bridge.')}{H1}<div class=standfirst>{LEAD}</div>",
        f"{meta('og:description', LEAD[:55] + '…')}{H1}<p>{LEAD}</p>",
        f"{meta('og:description', TITLE)}{H1}<p><strong>{LEAD}</strong></p>",
        f"{H1}<div class=lead-image><img src=a.jpg><p class=credit>Lee</p></div><h2>{LEAD}</h2>",
        f"{linked_data(description=f'<p>{LEAD}</p>')}{H1}",
    ],
)
def test_the_abstract_is_the_whole_lead_and_not_in_the_body(opening):
    article = read(f"<article>{opening}{PARAGRAPHS}</article>")
    assert (article.abstract, article.body) == (LEAD, BODY)


def test_a_first_paragraph_is_not_an_abstract():
    assert read(H1 + PARAGRAPHS).abstract is None


@pytest.mark.parametrize(
    ("markup", "expected"),
    [
        (linked_data(datePublished="2024-03-05T10:00:00Z"), "2024-03-05T10:00:00+00:00"),
        (meta("article:published_time", "2024-03-05 10:00 +0100"), "2024-03-05T10:00:00+01:00"),
        (meta("pubdate", "Tue, 05 Mar 2024 10:00:00 GMT"), "2024-03-05T10:00:00+00:00"),
        (meta("pubdate", "1709632800000"), "2024-03-05T10:00:00+00:00"),
        (meta("pubdate", "20240305"), "2024-03-05"),
        (
            meta("pubdate", "2024-03-06T02:00:00Z") + "<i data-at='2024-03-05T18:00:00-08:00'></i>",
            "2024-03-05T18:00:00-08:00",
        ),
        (meta("pubdate", "0001-01-01T00:00:00") + "<time>5. 3. 2024</time>", "2024-03-05"),
        ("<time class=updated datetime=2024-04-01></time><time datetime=2024-03-05>", "2024-03-05"),
        ("<span itemprop=datePublished content=2024-03-05></span>", "2024-03-05"),
        (meta("og:locale", "cs_CZ") + "<div>5. března 2024</div>", "2024-03-05"),
        (meta("og:locale", "es") + "<div>5 de marzo de 2024</div>", "2024-03-05"),
        (meta("og:locale", "en-GB") + "<div>05/03/2024</div>", "2024-03-05"),
        (meta("og:locale", "en-US") + "<div>03/05/2024</div>", "2024-03-05"),
        ("<div>By Ann Lee, March 5th, 2024</div>", "2024-03-05"),
        ("<div>2024年3月5日</div>", "2024-03-05"),
        ("<time>yesterday</time>", None),
        ("<time datetime=2024-02-30></time>", None),
        ("<p>The old one fell on 5 March 1999.</p>", None),
        ("<aside><time datetime=2024-03-05></time></aside><footer>© 2024</footer>", None),
    ],
)
def test_published(markup, expected):
    assert read(f"<article>{H1}{markup}</time>{PARAGRAPHS}</article>").published == expected


def test_the_date_in_the_address_is_used_when_the_page_has_none():
    assert read(H1 + PARAGRAPHS, "https://a.example/2024/03/05/bridge").published == "2024-03-05"


@pytest.mark.parametrize(
    "markup",
    [
        meta("og:image", "/a.jpg") + "<video poster=/b.jpg src=v.mp4></video>",
        meta("og:image", "/site-logo.png") + linked_data(image=[{"url": "/a.jpg"}]),
        meta("og:image", "file:///b.jpg") + meta("twitter:image", "//127.0.0.1:8000/a.jpg"),
        meta("og:image", "/site-logo.png") + "<img src=/a.jpg>",
        meta("og:image", "file:///b.jpg") + "<meta itemprop=image content=/a.jpg>",
        "<img src=/b.jpg width=40><img src='data:image/gif;base64,R0' data-src=/a.jpg>",
    ],
)
def test_cover(markup):
    assert read(H1 + markup + PARAGRAPHS).cover_url == "http://127.0.0.1:8000/a.jpg"


@pytest.mark.parametrize(
    ("markup", "expected"),
    [
        (linked_data(isAccessibleForFree=False), True),
        (linked_data(isAccessibleForFree="False"), True),
        (meta("article:content_tier", "locked"), True),
        (linked_data(isAccessibleForFree=True), False),
        ("", False),
    ],
)
def test_paywalled(markup, expected):
    assert read(markup + H1 + PARAGRAPHS).paywalled is expected


def test_text_behind_a_paywall_is_not_taken_from_the_metadata():
    assert read(linked_data(isAccessibleForFree=False, articleBody=BODY) + H1).body is None
