"""The commands that train and use a model."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Literal

import typer

from pipeline.cli.options import (
    DEFAULT_DATA,
    AsJson,
    ConfigFile,
    Data,
    Device,
    Overrides,
    config_from,
    config_path,
)
from pipeline.errors import UserError

app = typer.Typer()


@app.command()
def train(
    data: Data = DEFAULT_DATA,
    config: ConfigFile = None,
    overrides: Overrides = None,
    device: Device = "auto",
) -> None:
    """Train a model on the shards, or resume training it."""
    from pipeline.stages import train as stage

    typer.echo(stage.train(data, config_from(data, config, overrides), device))


@app.command()
def evaluate(
    runs: Annotated[
        list[str] | None,
        typer.Option("--run", metavar="NAME", help="A run for the table; the latest by default."),
    ] = None,
    split: Annotated[
        Literal["train", "dev", "test"], typer.Option("--split", help="The split to score.")
    ] = "test",
    baselines: Annotated[
        bool, typer.Option("--baselines", help="Score the baselines alone, with no model.")
    ] = False,
    rouge: Annotated[
        Literal["reference", "uncapped", "characters"] | None,
        typer.Option("--rouge", help="How texts are cut into words; `reference` is MLASK's."),
    ] = None,
    as_json: AsJson = False,
    data: Data = DEFAULT_DATA,
    config: ConfigFile = None,
    overrides: Overrides = None,
    device: Device = "auto",
) -> None:
    """Print the paper's table for trained models, beside the baselines."""
    from pipeline.stages import evaluate as stage

    settings = config_from(data, config, overrides)
    if baselines and runs:
        raise UserError("--baselines scores no model. Leave it out, or leave out --run.")
    if baselines:
        results = stage.evaluate_baselines(data, settings, split=split, rouge=rouge)
    else:
        results = stage.evaluate(data, settings, device, runs=runs or (), split=split, rouge=rouge)
    typer.echo(json.dumps(results.as_dict(), ensure_ascii=False) if as_json else results)


@app.command()
def predict(
    video: Annotated[
        str, typer.Argument(metavar="VIDEO|URL", help="A video file, or an article's address.")
    ],
    text: Annotated[
        str | None, typer.Option("--text", help="The article, or the transcript for a headline.")
    ] = None,
    text_file: Annotated[
        Path | None, typer.Option("--text-file", metavar="FILE", help="The same, from a file.")
    ] = None,
    out: Annotated[
        Path | None, typer.Option("--out", metavar="FILE", help="Where the cover goes; cover.jpg.")
    ] = None,
    run: Annotated[
        str | None, typer.Option("--run", metavar="NAME", help="A run; the latest by default.")
    ] = None,
    as_json: AsJson = False,
    data: Data = DEFAULT_DATA,
    config: ConfigFile = None,
    overrides: Overrides = None,
    device: Device = "auto",
) -> None:
    """Write the summary or headline of a video, and choose its cover."""
    settings = config_from(data, config, overrides)
    if text_file and text is not None:
        raise UserError("Give --text or --text-file, not both.")
    try:
        text = text_file.read_text(encoding="utf-8-sig") if text_file else text
        (text or "").encode()  # An argument's stray bytes arrive as lone surrogates.
    except UnicodeError as error:
        raise UserError(f"{text_file or '--text'} is not UTF-8 text. Give it as UTF-8.") from error

    from pipeline.stages import predict as stage

    result = stage.predict(
        data,
        settings,
        video,
        text=text,
        cover=out,
        run_name=run,
        device=device,
        config_file=config_path(config),
        text_file=text_file,
    )
    typer.echo(json.dumps(asdict(result), default=str, ensure_ascii=False) if as_json else result)
