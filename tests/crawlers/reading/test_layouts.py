"""Whole pages in the manner of common publishing systems, each with its usual clutter."""

import pytest

from crawlers import read_article

TITLE = "Town opens its new bridge"
H1 = f"<h1>{TITLE}</h1>"
TEXTS = [
    f"{opening}, and the people who had waited three years for it walked across to the other bank."
    for opening in ("The mayor cut the ribbon", "A band played", "It rained", "The ferry hooted")
]
A, B, C, D = (f"<p>{text}</p>" for text in TEXTS)
OTHER = "The council has put off its vote on the tunnel again, to the anger of many who live there."
MENU = "<ul>" + "<li><a href=/news>Local news</a>" * 8 + "</ul>"
TEASER = f"<div class=c1><h3><a href=/t>Tunnel is late</a></h3><div>{OTHER}</div></div>"
REMARKS = f"<li><b>Ann</b><p>{OTHER}</p><p>{OTHER}</p>" * 6

PAGES = {
    "blog with long comments": f"""{MENU}<article><header>{H1}</header>
        <div class=entry-content>{A}{B}{C}{D}<div class=sharedaddy><h3>Share this:</h3>{MENU}</div>
        </div></article><div id=comments><ol>{REMARKS}</ol></div>""",
    "comments in another language": f"""<div>{H1}<div class=texto>{A}{B}{C}{D}</div>
        <div class=comentarios><ol>{REMARKS}</ol></div></div>""",
    "fields": f"""{H1}<article class=node><a href=/print>Print</a><div class=field-items>
        <div class=field-item>{A}{B}</div><div class=field-item><img src=a.jpg></div>
        <div class=field-item>{C}{D}</div></div></article><div id=footer><p>{OTHER}</p></div>""",
    "tables": f"""<table><tr><td>{MENU}</td><td>{H1}
        <font size=2>{"<br><br>".join(TEXTS)}</font></td></tr></table>""",
    "divisions for paragraphs": f"""{MENU}{H1}<div class=post-body>
        {"".join(f"<div><span>{text}</span></div><div><br></div>" for text in TEXTS)}</div>""",
    "sections in different wrappers": f"""<main>{H1}<div><div class=x1>{A}{B}</div>
        <div class=x2><div class=x3>{C}{D}</div></div></div></main>""",
    "an opening outside the metered part": f"""{H1}<div><div><p class=t>{TEXTS[0]}</p></div>
        <div class=metered>{(B + C + D).replace("<p>", "<p class=t>")}</div></div>""",
    "unnamed teasers": f"<div>{H1}<div>{A}{B}{TEASER}{C}{D}</div><div>{TEASER * 3}</div></div>",
    "an unnamed box": f"""{H1}<div>{A}{B}<div class=x1><h3>The tunnel</h3><p>Late again.</p></div>
        {C}{D}</div>""",
    "a long notice after the main part": f"""<main>{H1}<div>{A}{B}{C}{D}</div></main>
        <div>{f"<div>{OTHER}</div>" * 8}</div>""",
    "a headline below the text": f"<div class=story-body>{A}{B}{C}{D}</div><div>{H1}</div>",
    "a closing list": f"{H1}<div>{A}{B}{C}<ul><li>{TEXTS[3]}</ul></div>{MENU}",
    "a closing quotation": f"{H1}<div>{A}{B}{C}<blockquote>{D}</blockquote></div>{MENU}",
    "pictures with unnamed captions": f"""<article>{H1}{A}<figure><img src=a.jpg>
        <div>{OTHER}</div></figure>{B}{C}{D}</article>""",
    "the next story": f"""<article>{H1}{A}{B}{C}{D}</article>
        <article><h1>Tunnel is late again</h1>{f"<p>{OTHER}</p>" * 9}</article>""",
    "a form round the page": f"<form id=aspnetForm>{MENU}{H1}<div>{A}{B}{C}{D}</div></form>",
    "unclosed tags": H1 + "".join(f"<font><p>{text}" for text in TEXTS),
}


@pytest.mark.parametrize("kind", PAGES)
def test_the_body_is_all_the_paragraphs_and_nothing_else(kind):
    article = read_article(PAGES[kind].encode(), "https://news.example/town/bridge")
    lead = [article.abstract] if article.abstract else []
    assert (article.title, lead + article.body.split("\n\n")) == (TITLE, TEXTS)
