"""The commands that fetch articles from sites."""

import json
from dataclasses import asdict
from datetime import datetime
from typing import Annotated, Any

import typer

from pipeline.cli.options import (
    DEFAULT_DATA,
    AsJson,
    ConfigFile,
    Data,
    Overrides,
    config_from,
    project_from,
)
from pipeline.errors import UserError

app = typer.Typer()


def _day_option(name: str, text: str) -> Any:
    return typer.Option(name, formats=["%Y-%m-%d"], metavar="YYYY-MM-DD", help=text)


Sites = Annotated[
    list[str] | None,
    typer.Option("--site", metavar="URL|NAME", help="A site; without one, all that are known."),
]
Since = Annotated[
    datetime | None, _day_option("--since", "The first day of publication (UTC). It is remembered.")
]
Until = Annotated[datetime | None, _day_option("--until", "The last day of publication (UTC).")]
Limit = Annotated[
    int | None, typer.Option("--limit", min=1, metavar="N", help="New articles per site, at most.")
]


@app.command()
def crawl(
    site: Sites = None,
    since: Since = None,
    until: Until = None,
    limit: Limit = None,
    retry: Annotated[
        bool, typer.Option("--retry", help="Try failed downloads again, whatever their cause.")
    ] = False,
    forget: Annotated[
        list[str] | None,
        typer.Option("--forget", metavar="NAME", help="Stop crawling a site; its articles stay."),
    ] = None,
    as_json: AsJson = False,
    data: Data = DEFAULT_DATA,
    config: ConfigFile = None,
    overrides: Overrides = None,
) -> None:
    """Find articles on news sites and download their text, cover and video."""
    from pipeline.project import has_ledger
    from pipeline.stages import crawl as stage

    if forget:
        from pipeline.stages.status import count_unmonitored_articles, describe_unmonitored_site

        if site:
            raise typer.BadParameter("it cannot be combined with --site", param_hint="--forget")
        with project_from(data, config, overrides) as project:
            stage.forget_sites(project, forget)
        typer.echo(f"Forgot {', '.join(forget)}. A site in the configuration is still crawled.")
        with project_from(data, config, overrides, mode="read") as project:
            for name, count in count_unmonitored_articles(project).items():
                typer.echo(f"warning: {describe_unmonitored_site(name, count)}", err=True)
        return
    if not has_ledger(data, is_required=True):  # A mistake leaves no directory behind.
        stage.choose_sites(site or (), config_from(data, config, overrides).sites)
    with project_from(data, config, overrides, mode="create", command="crawl") as project:
        first, last = (moment.date() if moment else None for moment in (since, until))
        summary = stage.crawl(
            project, site or (), since=first, until=last, limit=limit, retry=retry
        )
        typer.echo(json.dumps(asdict(summary)) if as_json else summary)
        if summary.outage:
            raise UserError(summary.outage)


@app.command()
def inspect(
    page: Annotated[str, typer.Argument(metavar="URL|FILE", help="A page, or a saved copy.")],
    url: Annotated[
        str | None, typer.Option("--url", metavar="URL", help="The address that a file came from.")
    ] = None,
    encoding: Annotated[
        str | None, typer.Option("--encoding", help="The charset that a file was served with.")
    ] = None,
    as_json: AsJson = False,
    data: Data = DEFAULT_DATA,
    config: ConfigFile = None,
    overrides: Overrides = None,
) -> None:
    """Show what the crawler reads from one page. With a file it makes no request."""
    from pipeline.stages.inspect import inspect_page

    settings = config_from(data, config, overrides)
    fields = asdict(inspect_page(page, settings, url=url, encoding=encoding))
    if as_json:
        typer.echo(json.dumps(fields))
        return
    for name, value in fields.items():
        typer.echo(f"{name}: {'(none)' if value is None else value}")
